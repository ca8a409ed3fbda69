"""Small, frozen results that can be stored as arrays, most of which can predict a block."""

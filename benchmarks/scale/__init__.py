"""Time, memory and failures as the data grows."""

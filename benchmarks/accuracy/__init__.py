"""How often the answers are wrong."""

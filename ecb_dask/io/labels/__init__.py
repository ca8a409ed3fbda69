"""Labels in files or in Python, as `Labels`."""

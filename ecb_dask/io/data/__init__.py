"""Data in files or in Python, as `Rows`."""

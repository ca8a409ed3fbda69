"""Opens data in files or in Python objects as `Rows`."""

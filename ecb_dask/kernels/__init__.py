"""Arrays in, arrays out. Nothing here knows of blocks, files or estimators."""

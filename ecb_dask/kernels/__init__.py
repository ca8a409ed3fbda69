"""Numerical routines that take arrays and return arrays. They know nothing of blocks, files or estimators."""

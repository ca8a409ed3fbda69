"""Reads labels from files or from Python objects."""

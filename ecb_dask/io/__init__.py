"""Reads data and labels, and writes results."""

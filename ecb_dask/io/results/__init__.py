"""Writes and reads predictions, models and exports."""

"""A run folder: its inputs, checkpoints and outputs."""

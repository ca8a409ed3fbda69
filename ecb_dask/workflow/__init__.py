"""Carries out the commands on a run folder: its inputs, record, checkpoints and results."""

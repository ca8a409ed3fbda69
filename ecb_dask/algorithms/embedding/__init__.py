"""The sample, its scaling and principal axes, the landmarks and their spectral clusters."""

"""What the labels say: the views' weights, the error estimate and the calibration."""

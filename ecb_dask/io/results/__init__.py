"""What is written: predictions, models and exports."""

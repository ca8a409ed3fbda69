"""Learn from imperfect sources and class names, as a step around the fit of the trusted labels."""

"""The Python interface: scikit-learn estimators and functions, which call the algorithms."""

# The fitted attributes that every summary keeps. They are here so that reading one imports no estimator.
ESTIMATES = ("estimated_error", "error_interval", "supervised_error", "view_weights")

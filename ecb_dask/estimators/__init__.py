"""The Python interface: scikit-learn estimators and functions, which call the algorithms."""

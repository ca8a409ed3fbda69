"""Thin scikit-learn fronts on the algorithms."""

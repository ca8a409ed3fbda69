"""The report's plots, for a fitted model. Each draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib: `pip install matplotlib`.
"""

from ecb_dask.plot.fitted import calibration, class_sizes, confusion, data_map, rounds, view_weights

__all__ = ["calibration", "class_sizes", "confusion", "data_map", "rounds", "view_weights"]

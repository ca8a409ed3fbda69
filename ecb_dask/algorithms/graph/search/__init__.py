"""Approximate nearest neighbours of every row, with a bounded number of rows in any task."""

from ecb_dask.algorithms.graph.search.strategy import find_neighbors

__all__ = ["find_neighbors"]

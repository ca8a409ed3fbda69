"""Approximate nearest neighbours of every row, with a bounded number of rows in any task."""

from ecb_dask.algorithms.graph.search.index import Search
from ecb_dask.algorithms.graph.search.strategy import find_neighbors

__all__ = ["Search", "find_neighbors"]

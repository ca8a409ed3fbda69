"""Sparse weights to landmarks and neighbours, and what is derived from them."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from ecb_dask.kernels.arrays import Array, Matrix, stochastic_rows, weights_matrix
from ecb_dask.kernels.distances import squared_distances


def gaussian_weights(index: Array, d2: Array, n_columns: int) -> Matrix:
    """Gaussian weights whose width is each row's own: the farthest of its k gets e⁻⁴."""
    return weights_matrix(index, np.exp(-4 * d2 / np.maximum(d2[:, -1:], 1e-30)), n_columns)


def smoothed_weights(Z: Matrix, graph: Matrix, steps: int, least: float = 0.01) -> Matrix:
    """Landmark weights averaged over neighbours, so that they bend with the graph. Small ones are dropped."""
    walk = stochastic_rows(graph)
    for _ in range(steps):
        Z = walk @ Z
        Z.data[Z.data < least] = 0
        Z.eliminate_zeros()
        Z = stochastic_rows(Z)
    return Z


def widest_gaps(points: Array, sources: Array) -> tuple[Array, Array]:
    """For each point, the longest hop that the best path from a source must make; and the spanning tree's hops."""
    # The tree's routine reads 0 as no edge.
    tree = sp.coo_array(minimum_spanning_tree(np.sqrt(squared_distances(points, points)) + 1e-6))
    heads, tails, hops = np.r_[tree.row, tree.col], np.r_[tree.col, tree.row], np.r_[tree.data, tree.data]
    gaps = np.full(len(points), np.inf)
    gaps[sources] = 0
    while True:
        offered = np.maximum(gaps[heads], hops)
        better = offered < gaps[tails]
        if not better.any():
            return gaps, tree.data
        np.minimum.at(gaps, tails[better], offered[better])

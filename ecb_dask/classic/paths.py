"""Chapelle and Zien's ρ-path distances, which shrink within dense regions, and their embedding."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import csgraph_from_dense, floyd_warshall

from ecb_dask.classic.pairs import pairwise, typical
from ecb_dask.kernels.arrays import Array, Matrix

LARGEST_EXPONENT = 690  # float64 holds sums of millions of such edges


def path_distances(distances: Array, rho: float) -> Array:
    """Return ln(1 + S)/ρ, where S is the shortest path over edges of length exp(ρd) − 1. At ρ = 0 it is d."""
    if rho == 0:
        return distances
    edges = np.expm1(np.minimum(rho * distances, LARGEST_EXPONENT))
    # By default SciPy would take the 0 between repeated rows for a missing edge.
    return np.log1p(floyd_warshall(csgraph_from_dense(edges, null_value=np.inf))) / rho


def classical_scaling(distances: Array, delta: float) -> Array:
    """Return coordinates whose distances are near the given ones, by multidimensional scaling.

    Axes are kept up to the first that is both small and past 1 − δ of the variance.
    """
    gram = distances**2 / -2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = eigh(gram.astype(np.float32), overwrite_a=True, driver="evd")
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
    needed = np.searchsorted(np.cumsum(values), (1 - delta) * values.sum()) + 1
    kept = max(needed, np.count_nonzero(values > delta * values[0]))
    return vectors[:, :kept] * np.sqrt(values[:kept])


def path_embedding(points: Matrix, rho: float, delta: float) -> Array:
    """Return coordinates that follow the path distances between the points.

    ρ applies to distances in units of their median, so that it does not depend on the data's scale.
    """
    d2 = pairwise(points)
    return classical_scaling(path_distances(np.sqrt(d2 / typical(d2)), rho), delta)

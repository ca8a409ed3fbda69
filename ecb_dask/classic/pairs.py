"""Distances between all pairs of rows, and the memory that such matrices take."""

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.distances import squared_distances


def require_memory(method: str, n_rows: int, n_bytes: float) -> None:
    """Refuse a fit that needs more memory than this machine has."""
    from distributed.system import MEMORY_LIMIT  # slow to import, and loading any model comes by here

    if n_bytes > MEMORY_LIMIT:
        raise InputError(
            f"{method} needs about {n_bytes / 1e9:,.0f} GB for {n_rows:,} rows, and this machine has "
            f"{MEMORY_LIMIT / 1e9:,.0f} GB; use ECBClassifier, whose memory does not grow with the rows."
        )


def pairwise(points: Matrix) -> Array:
    """Return all squared distances in float64, with exact zeros on the diagonal."""
    points = points.astype(np.float64)
    d2 = squared_distances(points, points)
    np.fill_diagonal(d2, 0)
    return d2


def typical(distances: Array) -> float:
    """Return the median distance, leaving out the zeros between repeated rows. It is 1 if all are zero."""
    apart = distances[distances > 1e-12 * distances.max(initial=0)]
    return float(np.median(apart)) if len(apart) else 1.0


def smallest(values: Array, k: int) -> tuple[Array, Array]:
    """Return the columns of each row's k smallest values, smallest first, and those values."""
    index = np.argpartition(values, k - 1, axis=1)[:, :k]
    index = np.take_along_axis(index, np.take_along_axis(values, index, 1).argsort(1, kind="stable"), 1)
    return index, np.take_along_axis(values, index, 1)


def nearest_others(d2: Array, k: int) -> tuple[Array, Array]:
    """Return each row's k nearest other rows, or all if there are fewer, and their squared distances."""
    np.fill_diagonal(d2, np.inf)
    found = smallest(d2, min(k, len(d2) - 1))
    np.fill_diagonal(d2, 0)
    return found

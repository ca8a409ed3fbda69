"""pynndescent, which is imported only here and only when called: it takes over a minute to start."""

import threading
import warnings

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.neighbors import Exhaustive
from ecb_dask.kernels.numba_cache import import_with_cache

MIN_DEGREE = 30  # descent stalls on a thinner graph

# Seconds on one core: to import and compile, then for each edge, and for each of its row's values.
START, EDGE, DENSE_TERM, SPARSE_TERM = 90.0, 3e-6, 3e-9, 5e-7

_one_at_a_time = threading.Lock()  # Numba's default threading layer aborts on concurrent calls


def descent_seconds(points: Matrix, k: int, total_rows: int) -> float:
    """Estimate pynndescent's seconds for one row, with that row's share of the time to start."""
    n, width = points.shape
    terms = SPARSE_TERM * points.nnz / n if sp.issparse(points) else DENSE_TERM * width
    return START / total_rows + max(k, MIN_DEGREE) * (EDGE + terms)


def descend(points: Matrix, k: int, seed: int) -> Array:
    """Return the numbers of each point's k nearest, which may include itself."""
    degree = max(k, MIN_DEGREE)
    if points.shape[0] <= degree:
        return Exhaustive(points, k).query(points)
    with _one_at_a_time, warnings.catch_warnings():
        NNDescent = import_with_cache("pynndescent").NNDescent
        warnings.filterwarnings("ignore", "Failed to correctly find n_neighbors")
        # A copy, since it sorts indices in place and does not compile for read-only arrays.
        data = sp.csr_matrix(points, copy=True) if sp.issparse(points) else points.copy()
        index = NNDescent(data, n_neighbors=degree, random_state=seed % 2**32, n_jobs=1)
        graph = index.neighbor_graph[0][:, :k]
    short = np.flatnonzero((graph < 0).any(axis=1))  # it pads with -1
    if len(short):
        graph[short] = Exhaustive(points, k).query(points[short])
    return graph

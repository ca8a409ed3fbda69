"""The neighbour search on its own."""

from typing import Any

import numpy as np

from ecb_dask.algorithms.graph.search import Search, find_neighbors
from ecb_dask.algorithms.graph.search.centring import centred_rows
from ecb_dask.blocks import Executor, task
from ecb_dask.errors import InputError
from ecb_dask.estimators.base import gather
from ecb_dask.estimators.parameters import RULES, as_seed, positive, whole
from ecb_dask.io.data.in_python import as_rows
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.neighbors import Neighbors


def nearest_neighbors(
    X: Any,
    k: int,
    *,
    recall: float = 0.95,
    neighbor_search: str = "auto",
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> tuple[Any, Any]:
    """Find each row's k nearest other rows by Euclidean distance, nearest first.

    Parameters
    ----------
    X : NumPy, SciPy sparse, DataFrame, Dask or zarr array of shape (n_rows, n_features)
    k : the number of neighbours (V), less than n_rows
    recall : the share of true neighbours to find; the search is tuned to it on a sample of X
    neighbor_search : "auto", "exact" (whose time can be quadratic in the rows) or "pynndescent"
    n_jobs : threads, where no Dask client does the work; by default, one a core
    random_state : fixes the result, on any scheduler

    Returns
    -------
    indices : int64 array of shape (n_rows, k), never the row itself
    distances : float32 array of shape (n_rows, k), not squared

    Both are NumPy arrays if X is in memory, and otherwise lazy Dask arrays that share one search:
    compute, persist or store them together.

    Examples
    --------
    >>> indices, distances = nearest_neighbors([[0.0], [1.0], [3.0]], 1)
    >>> indices.ravel().tolist(), distances.ravel().tolist()
    ([1, 0, 1], [1.0, 1.0, 2.0])
    """
    whole(1).check("k", k)
    positive(1).check("recall", recall)
    RULES["n_jobs"].check("n_jobs", n_jobs)
    RULES["random_state"].check("random_state", random_state)
    RULES["neighbor_search"].check("neighbor_search", neighbor_search)
    rows, k = as_rows(X), int(k)
    if k >= rows.n_rows:
        raise InputError(f"k is {k}, but a row of X has only {rows.n_rows - 1:,} others; ask for fewer.")

    executor = Executor.choose(rows.in_memory, n_jobs)
    centred, unit = centred_rows(rows, executor)
    found = find_neighbors(centred, Search(k, neighbor_search, recall, seed=as_seed(random_state)), executor)
    found = executor.persist(found) if rows.in_memory else found  # so that both results share one search
    indices = [task("indices", _indices, part) for part in found]
    distances = [task("distances", _distances, part, unit) for part in found]
    return (
        gather(X, rows, indices, (k,), np.int64, executor),
        gather(X, rows, distances, (k,), np.float32, executor),
    )


def _indices(found: Neighbors) -> Array:
    return found[0].astype(np.int64)


def _distances(found: Neighbors, unit: int) -> Array:
    return np.ldexp(found[1], unit)

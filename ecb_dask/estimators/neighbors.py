"""The neighbour search on its own."""

from typing import Any

import numpy as np

from ecb_dask.algorithms.graph.search import find_neighbors
from ecb_dask.algorithms.graph.search.centring import centred_rows
from ecb_dask.blocks import Executor, as_dask_array, task
from ecb_dask.errors import InputError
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
    for name, value in (
        ("n_jobs", n_jobs),
        ("random_state", random_state),
        ("neighbor_search", neighbor_search),
    ):
        RULES[name].check(name, value)
    rows, k = as_rows(X), int(k)
    if k >= rows.n_rows:
        raise InputError(f"k is {k}, but a row of X has only {rows.n_rows - 1:,} others; ask for fewer.")

    executor = Executor.choose(rows.in_memory, n_jobs)
    centred, unit = centred_rows(rows, executor)
    found = find_neighbors(
        centred, k, executor, seed=as_seed(random_state), search=neighbor_search, recall=recall
    )
    if rows.in_memory:
        parts = executor.compute(found)
        return _indices(parts), _distances(parts, unit)
    indices = [task("indices", _indices, [part]) for part in found]
    distances = [task("distances", _distances, [part], unit) for part in found]
    return (
        as_dask_array(indices, rows.bounds, (k,), np.int64, "indices"),
        as_dask_array(distances, rows.bounds, (k,), np.float32, "distances"),
    )


def _indices(parts: list[Neighbors]) -> Array:
    return np.concatenate([indices for indices, _ in parts], dtype=np.int64)


def _distances(parts: list[Neighbors], unit: int) -> Array:
    return np.ldexp(np.concatenate([distances for _, distances in parts]), unit)

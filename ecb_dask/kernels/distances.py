"""Euclidean distances as matrix products, and the few nearest among them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, dense, squared_norms, tile_products, tiles

MANY_POINTS = 2**14
PIVOTS = 128
SHORTLIST = 64  # centres around a pivot


def squared_distances(A: Matrix, B: Matrix) -> Array:
    d2 = dense(A @ B.T)
    d2 *= -2
    d2 += squared_norms(A)[:, None]
    d2 += squared_norms(B)
    return np.maximum(d2, 0, out=d2)


def with_ones(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points), points.dtype)])


def nearest(points: Array, centres: Array, k: int) -> tuple[Array, Array]:
    """Return each point's k nearest centres, nearest first, and the squared distances. k should be small."""
    if len(points) >= MANY_POINTS and len(centres) >= 4 * PIVOTS and k <= SHORTLIST // 8:
        search = _pivot_search(centres, k)
        if search(points[:: len(points) // 256])[2].mean() < 1 / 3:
            index, d2, unsure = search(points)
            index[unsure], d2[unsure] = nearest_finder(points[unsure])(centres, k)
            return index, d2
    return nearest_finder(points)(centres, k)


def nearest_finder(points: Array) -> Callable[[Array, int], tuple[Array, Array]]:
    """Return `nearest` as a function of the centres and k, for points that are searched many times."""
    return partial(_nearest, with_ones(points), squared_norms(points))


def _nearest(left: Array, norms: Array, centres: Array, k: int) -> tuple[Array, Array]:
    index = np.empty((len(left), k), np.int32)
    d2 = np.empty((len(left), k), left.dtype)
    right = np.ascontiguousarray(_as_rows(centres, left.dtype).T)
    for tile, products in tile_products(left, right, 2**18):
        index[tile], d2[tile] = _least(products, k)
    d2 += norms[:, None]
    return index, np.maximum(d2, 0, out=d2)


def _as_rows(centres: Array, dtype: np.dtype) -> Array:
    """Return the rows whose product with (x, 1) is ‖c‖² − 2x·c."""
    return np.column_stack([-2 * centres, squared_norms(centres)]).astype(dtype, copy=False)


def _least(values: Array, k: int) -> tuple[Array, Array]:
    """Return the columns and values of each row's k smallest entries, in order. It overwrites `values`.

    k passes of argmin over a cached tile beat any partition.
    """
    index, least = np.empty((len(values), k), np.int32), np.empty((len(values), k), values.dtype)
    flat, offsets = values.ravel(), np.arange(len(values)) * values.shape[1]
    for j in range(k):
        index[:, j] = best = values.argmin(axis=1)
        best += offsets
        least[:, j], flat[best] = flat[best], np.inf
    return index, least


def nearest_in_lists(
    points: Array, centres: Array, lists: Array, owners: Array, k: int
) -> tuple[Array, Array]:
    """Do as `nearest`, but compare each point only with the centres in `lists[owner]`."""
    order, right = np.argsort(owners.astype(np.int16), kind="stable"), _as_rows(centres, points.dtype)
    index, d2 = np.empty((len(points), k), np.int32), np.empty((len(points), k), points.dtype)
    for tile in tiles(len(points), lists.shape[1], 2**19):
        rows = order[tile]
        left, products = with_ones(points.take(rows, axis=0)), np.empty((len(rows), lists.shape[1]), d2.dtype)
        used, starts = np.unique(owners[rows], return_index=True)
        for listed, start, stop in zip(lists[used], starts, [*starts[1:], None], strict=True):
            np.matmul(left[start:stop], right[listed].T, out=products[start:stop])
        places, d2[rows] = _least(products, k)
        index[rows] = lists.take(places + lists.shape[1] * owners[rows, None])
    d2 += squared_norms(points)[:, None]
    return index, np.maximum(d2, 0, out=d2)


def _pivot_search(centres: Array, k: int) -> Callable[[Array], tuple[Array, Array, Array]]:
    """Return a search among the centres around each point's nearest pivot, which marks its unsure points.

    For the others, the triangle inequality rules out every further centre. They are most of the points if
    the data has few true dimensions.
    """
    pivots = centres[:: len(centres) // PIVOTS]
    apart = squared_distances(pivots.astype(np.float64), centres.astype(np.float64))
    lists = np.argpartition(apart, SHORTLIST, axis=1)[:, : SHORTLIST + 1]
    beyond, lists = np.sqrt(apart[np.arange(len(pivots)), lists[:, -1]]), np.sort(lists[:, :-1])

    def search(points: Array) -> tuple[Array, Array, Array]:
        owners, to_pivot = (found[:, 0] for found in nearest_finder(points)(pivots, 1))
        index, d2 = nearest_in_lists(points, centres, lists, owners, k)
        return index, d2, np.sqrt(d2[:, -1]) + np.sqrt(to_pivot) >= beyond[owners]

    return search

"""Euclidean distances as matrix products, and the few nearest among them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, dense, squared_norms, tile_products, tiles

MANY_POINTS = 2**14
PIVOTS = 96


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
    if len(points) >= MANY_POINTS and len(centres) >= 4 * PIVOTS:
        pivots = centres[:: len(centres) // PIVOTS]
        trial = nearest_finder(points[:: len(points) // 1024])(pivots, 1)
        if _within_reach(*trial, pivots, centres, k).mean() < 1 / 3:
            return _nearest_by_pivots(points, pivots, centres, k)
    return nearest_finder(points)(centres, k)


def nearest_finder(points: Array) -> Callable[[Array, int], tuple[Array, Array]]:
    """Return `nearest` as a function of the centres and k, for points that are searched many times."""
    return partial(_nearest, with_ones(points), squared_norms(points))


def _nearest(left: Array, norms: Array, centres: Array, k: int) -> tuple[Array, Array]:
    index = np.empty((len(left), k), np.int32)
    d2 = np.empty((len(left), k), left.dtype)
    # One product gives ‖c‖² − 2x·c, and k passes of argmin over a cached tile beat any partition.
    right = np.vstack([-2 * centres.T, squared_norms(centres)]).astype(left.dtype)
    for tile, products in tile_products(left, right, 2**18):
        index[tile], d2[tile] = _least(products, k)
    d2 += norms[:, None]
    return index, np.maximum(d2, 0, out=d2)


def _least(values: Array, k: int) -> tuple[Array, Array]:
    """Return the columns and values of each row's k smallest entries, in order. It overwrites `values`."""
    index, least = np.empty((len(values), k), np.int32), np.empty((len(values), k), values.dtype)
    flat, offsets = values.ravel(), np.arange(len(values)) * values.shape[1]
    for j in range(k):
        index[:, j] = best = values.argmin(axis=1)
        best += offsets
        least[:, j], flat[best] = flat[best], np.inf
    return index, least


def nearest_in_lists(points: Array, centres: Array, lists: Array, owners: Array, k: int) -> Array:
    """Return each point's k nearest centres, among those that are listed in `lists[owner]`."""
    order, half_norms = np.argsort(owners, kind="stable"), squared_norms(centres) / 2
    index = np.empty((len(points), k), np.int32)
    for tile in tiles(len(points), lists.shape[1], 2**20):
        rows = order[tile]
        negated, products = -points[rows], np.empty((len(rows), lists.shape[1]), points.dtype)
        used, starts = np.unique(owners[rows], return_index=True)
        for listed, start, stop in zip(lists[used], starts, [*starts[1:], None], strict=True):
            np.matmul(negated[start:stop], centres[listed].T, out=products[start:stop])
            products[start:stop] += half_norms[listed]
        index[rows] = lists[owners[rows, None], _least(products, k)[0]]
    return index


def _within_reach(owners: Array, d2: Array, pivots: Array, centres: Array, k: int) -> Array:
    """Mark, as pivots × centres, which centres can be among the k nearest to a pivot's points.

    The triangle inequality rules out the others.
    """
    radii = np.zeros(len(pivots), d2.dtype)
    np.maximum.at(radii, owners[:, 0], d2[:, 0])
    distances = np.sqrt(squared_distances(pivots.astype(np.float64), centres.astype(np.float64)))
    reach = np.partition(distances, k - 1, axis=1)[:, k - 1] + 2 * np.sqrt(radii)
    return distances <= reach[:, None]


def _nearest_by_pivots(points: Array, pivots: Array, centres: Array, k: int) -> tuple[Array, Array]:
    """Do as `nearest`, but compare the points around each pivot only with the centres within reach.

    Those are few if the data has few true dimensions.
    """
    left, norms = with_ones(points), squared_norms(points)
    owners, to_pivot = _nearest(left, norms, pivots, 1)
    order = np.argsort(owners[:, 0].astype(np.int16), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(owners[:, 0], minlength=len(pivots)))[:-1])
    index, d2 = np.empty((len(points), k), np.int32), np.empty((len(points), k), left.dtype)
    for group, reached in zip(groups, _within_reach(owners, to_pivot, pivots, centres, k), strict=True):
        found, d2[group] = _nearest(left.take(group, axis=0), norms[group], centres[reached], k)
        index[group] = np.flatnonzero(reached)[found]
    return index, d2

"""Euclidean distances as matrix products, and the few nearest among them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, dense, squared_norms, tile_products


def squared_distances(A: Matrix, B: Matrix) -> Array:
    d2 = dense(A @ B.T)
    d2 *= -2
    d2 += squared_norms(A)[:, None]
    d2 += squared_norms(B)
    return np.maximum(d2, 0, out=d2)


def with_ones(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points), points.dtype)])


def nearest(points: Array, centres: Array, k: int) -> tuple[Array, Array]:
    """Each point's k nearest centres, nearest first, and the squared distances. Made for a small k."""
    return nearest_finder(points)(centres, k)


def nearest_finder(points: Array) -> Callable[[Array, int], tuple[Array, Array]]:
    """`nearest` for points that are to meet many sets of centres."""
    return partial(_nearest, with_ones(points), squared_norms(points))


def _nearest(left: Array, norms: Array, centres: Array, k: int) -> tuple[Array, Array]:
    index = np.empty((len(left), k), np.int32)
    d2 = np.empty((len(left), k), left.dtype)
    # One product gives ‖c‖² − 2x·c, and k passes of argmin over a cached tile beat any partition.
    right = np.vstack([-2 * centres.T, squared_norms(centres)]).astype(left.dtype)
    for tile, products in tile_products(left, right, 2**18):
        flat, offsets = products.ravel(), np.arange(len(products)) * len(centres)
        for j in range(k):
            index[tile, j] = best = products.argmin(axis=1)
            best += offsets
            d2[tile, j] = flat[best]
            flat[best] = np.inf
    d2 += norms[:, None]
    return index, np.maximum(d2, 0, out=d2)

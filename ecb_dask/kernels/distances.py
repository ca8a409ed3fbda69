"""Euclidean distances as matrix products, and the few nearest among them."""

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
    index = np.empty((len(points), k), np.int32)
    d2 = np.empty((len(points), k), points.dtype)
    # One product gives ‖c‖² − 2x·c, and k passes of argmin over a cached tile beat any partition.
    right = np.vstack([-2 * centres.T, squared_norms(centres)]).astype(points.dtype)
    left = with_ones(points)
    for tile, partial in tile_products(left, right, 2**16):
        flat, offsets = partial.ravel(), np.arange(len(partial)) * len(centres)
        for j in range(k):
            index[tile, j] = best = partial.argmin(axis=1)
            best += offsets
            d2[tile, j] = flat[best]
            flat[best] = np.inf
    d2 += squared_norms(points)[:, None]
    return index, np.maximum(d2, 0, out=d2)

"""Euclidean distances as matrix products, and the few nearest among them."""

from collections.abc import Callable

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, append_columns, dense, squared_norms, tile_products, tiles

MANY_POINTS = 2**14
PIVOTS = 128
SHORTLIST = 64  # centres around a pivot


def squared_distances(A: Matrix, B: Matrix) -> Array:
    d2 = dense(A @ B.T)
    d2 *= -2
    d2 += squared_norms(A)[:, None]
    d2 += squared_norms(B)
    return np.maximum(d2, 0, out=d2)


def nearest(points: Array, centres: Array, k: int) -> tuple[Array, Array]:
    """Return each point's k nearest centres, nearest first, and the squared distances. k should be small."""
    if len(points) >= MANY_POINTS and len(centres) >= 4 * PIVOTS and k <= SHORTLIST // 8:
        search = _pivot_search(centres.astype(points.dtype), k)
        if search(points[:: len(points) // 256])[2].mean() < 1 / 3:
            index, d2, unsure = search(points)
            index[unsure], d2[unsure] = nearest_finder(points[unsure])(centres, k)
            return index, d2
    return nearest_finder(points)(centres, k)


def nearest_finder(points: Array) -> Callable[[Array, int], tuple[Array, Array]]:
    """Return `nearest` as a function of the centres and k, for points that are searched many times."""
    left, norms = append_columns(points, np.ones(len(points))), squared_norms(points)

    def find(centres: Array, k: int) -> tuple[Array, Array]:
        index, d2 = np.empty((len(left), k), np.int32), np.empty((len(left), k), left.dtype)
        # One product gives ‖c‖² − 2x·c, and k passes of argmin over a cached tile beat any partition.
        right = np.vstack([-2 * centres.T, squared_norms(centres)]).astype(left.dtype)
        for tile, products in tile_products(left, right, 2**18):
            index[tile], d2[tile] = _least(products, k)
        d2 += norms[:, None]
        return index, np.maximum(d2, 0, out=d2)

    return find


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


def _pivot_search(centres: Array, k: int) -> Callable[[Array], tuple[Array, Array, Array]]:
    """Return a search among the centres around each point's nearest pivot, which marks its unsure points.

    For the others, the triangle inequality rules out every further centre. They are most of the points if
    the data has few true dimensions.
    """
    pivots = np.linspace(0, len(centres) - 1, PIVOTS).astype(int)
    apart = squared_distances(centres[pivots].astype(np.float64), centres.astype(np.float64))
    lists = np.argpartition(apart, SHORTLIST, axis=1)[:, : SHORTLIST + 1]
    beyond, lists = np.sqrt(apart[np.arange(PIVOTS), lists[:, -1]]), np.sort(lists[:, :-1]).astype(np.int32)
    left = np.column_stack([-2 * centres, squared_norms(centres), np.ones(len(centres), centres.dtype)])

    def search(points: Array) -> tuple[Array, Array, Array]:
        right = append_columns(points, np.ones(len(points)), squared_norms(points))
        found = [_least_of_few(left[pivots] @ right[tile].T, 1) for tile in tiles(len(points), PIVOTS)]
        owners, to_pivot = (np.concatenate(part)[:, 0] for part in zip(*found, strict=True))
        owners = owners.astype(np.int16)  # 16 bits are sorted by radix
        order = np.argsort(owners, kind="stable")
        index, d2 = np.empty((len(points), k), np.int32), np.empty((len(points), k), points.dtype)
        for rows, listed in zip(np.split(order, np.bincount(owners).cumsum()[:-1]), lists, strict=False):
            places, d2[rows] = _least_of_few(left[listed] @ right.take(rows, axis=0).T, k)
            index[rows] = listed.take(places)
        return index, d2, np.sqrt(d2[:, -1]) + np.sqrt(to_pivot) >= beyond[owners]

    return search


def _least_of_few(d2: Array, k: int) -> tuple[Array, Array]:
    """Do as `_least` does for the columns of squared distances, where there are too few rows for `argmin`.

    Such floats sort as their bits do. With its row's number in the lowest bits, a column's minimum says where
    it is; and once that is subtracted, it wraps around to be the largest.
    """
    keys, low = d2.view(f"u{d2.itemsize}"), 2 ** (len(d2) - 1).bit_length() - 1
    keys &= np.iinfo(keys.dtype).max // 2 - low  # the sign too, which only rounding sets
    keys |= np.arange(len(keys), dtype=keys.dtype)[:, None]
    least, taken = np.empty((k, keys.shape[1]), keys.dtype), 0
    for rank in range(k):
        step = keys.min(axis=0)
        least[rank] = step + taken
        if rank < k - 1:
            keys -= step + 1
            taken = least[rank] + 1
    places = least & low
    return places.T.astype(np.intp), (least - places).view(d2.dtype).T

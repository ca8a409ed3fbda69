"""Sparse weights to landmarks and neighbours, and what is derived from them."""

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import (
    Array,
    Matrix,
    ranks_within,
    squared_norms,
    stochastic_rows,
    tiles,
    weights_matrix,
)
from ecb_dask.kernels.distances import nearest, squared_distances

ONE_SIDED = 0.02
CELL_MEMBERS = 12  # the most points that stand for a cell, since two cells' are compared pair by pair


def gaussian_weights(index: Array, d2: Array, n_columns: int) -> Matrix:
    """Return sparse Gaussian weights, with a width for each row that gives its farthest neighbour e⁻⁴."""
    return weights_matrix(index, np.exp(-4 * d2 / np.maximum(d2[:, -1:], 1e-30)), n_columns)


def mutual_graph(index: Array, weights: Array) -> Matrix:
    """Return a symmetric graph whose edges are strong only where two rows choose each other as neighbours.

    Otherwise hubs would join unlike rows.
    """
    chosen = weights_matrix(index, weights.astype(np.float32), len(index))
    return mutual_weights(chosen, chosen.T.tocsr())


def mutual_weights(chosen: Matrix, chosen_by: Matrix) -> Matrix:
    both = chosen + np.complex64(1j) * chosen_by  # lines up an edge's two weights in one pass
    forth, back = both.data.real, both.data.imag
    weights = np.sqrt(forth * back) + np.float32(ONE_SIDED) * (forth + back)
    return sp.csr_array((weights, both.indices, both.indptr), both.shape)


def broad_weights(d2: Array) -> Array:
    """Weigh each neighbour by 1 / its rank. `d2` has each row's squared distances, in order."""
    return np.broadcast_to(1 / np.arange(1, d2.shape[1] + 1, dtype=np.float32), d2.shape)


def narrow_weights(d2: Array) -> Array:
    """Return weights that halve with each rank and fall with distance too, which leaves thin paths."""
    width = np.maximum(d2[:, : max(d2.shape[1] // 2, 1)][:, -1:], 1e-30)
    return np.exp(
        -np.minimum(4 * d2 / width + np.float32(np.log(2)) * np.arange(d2.shape[1], dtype="f4"), 30)
    )


def single_linkage(centres: Array, points: Array, owners: Array, k: int) -> tuple[Array, Array]:
    """Return each cell's k nearest other cells, nearest first, and the squared distances to them.

    The distance between two cells is that between their closest points.
    """
    ranks = ranks_within(owners)
    taken = ranks < CELL_MEMBERS
    members = np.repeat(centres[:, None], CELL_MEMBERS, axis=1)  # a centre fills the spare places
    members[owners[taken], ranks[taken]] = points[taken]
    norms = squared_norms(members.reshape(-1, centres.shape[1])).reshape(len(centres), -1)

    others = nearest(centres, centres, min(2 * k + 1, len(centres)))[0][:, 1:]
    gaps = np.empty(others.shape, np.float32)
    for tile in tiles(len(centres), others.shape[1] * members[0].size):
        d2 = members[others[tile]] @ (-2 * members[tile, None].swapaxes(2, 3))
        d2 += norms[others[tile]][..., None] + norms[tile, None, None]
        gaps[tile] = d2.reshape(*d2.shape[:2], -1).min(axis=2)
    order = np.argsort(gaps, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(others, order, 1), np.maximum(np.take_along_axis(gaps, order, 1), 0)


def strongest_only(Z: Matrix) -> Matrix:
    """Return landmark weights that are 1 on each row's nearest landmark, and 0 elsewhere."""
    owners = Z.indices[Z.indptr[:-1] + Z.data.reshape(Z.shape[0], -1).argmax(axis=1)]
    return weights_matrix(owners[:, None], np.ones((len(owners), 1), np.float32), Z.shape[1])


def without_faint(S: Matrix, least: float = 0.02) -> Matrix:
    """Drop the small weights of rows that sum to 1, and rescale the rest.

    It changes S in place, and never drops all of a row's weights.
    """
    S.data[S.data < np.repeat(np.minimum(1 / np.diff(S.indptr), least), np.diff(S.indptr)) * 0.999] = 0
    S.eliminate_zeros()
    return stochastic_rows(S)


def widest_gaps(points: Array, sources: Array) -> tuple[Array, Array]:
    """Return the longest hop on each point's best path from a source, and the spanning forest's hops (Prim).

    SciPy's spanning tree sorts all pairs, which takes 20 times as long on 1,000 landmarks.
    """
    distances = np.sqrt(squared_distances(points, points))
    waiting = ~np.isin(np.arange(len(points)), sources)
    offers, gaps, hops = distances[~waiting].min(axis=0), np.zeros(len(points)), [0.0]
    widest = 0.0
    for _ in range(np.count_nonzero(waiting)):
        joining = np.where(waiting, offers, np.inf).argmin()
        hops.append(offers[joining])
        # A wider hop is taken only once nothing is left within a narrower one.
        gaps[joining] = widest = max(widest, hops[-1])
        waiting[joining] = False
        np.minimum(offers, distances[joining], out=offers)
    return gaps, np.array(hops)

"""Sparse weights to landmarks and neighbours, and what is derived from them."""

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, stochastic_rows, weights_matrix
from ecb_dask.kernels.distances import squared_distances

ONE_SIDED = 0.02


def gaussian_weights(index: Array, d2: Array, n_columns: int) -> Matrix:
    """Gaussian weights whose width is each row's own: the farthest of its k gets e⁻⁴."""
    return weights_matrix(index, np.exp(-4 * d2 / np.maximum(d2[:, -1:], 1e-30)), n_columns)


def mutual_graph(index: Array, weights: Array) -> Matrix:
    """Symmetric, and strong only where two rows choose each other: hubs would join unlike rows."""
    chosen = weights_matrix(index, weights.astype(np.float32), len(index))
    return mutual_weights(chosen, chosen.T.tocsr())


def mutual_weights(chosen: Matrix, chosen_by: Matrix) -> Matrix:
    return (chosen * chosen_by).sqrt() + np.float32(ONE_SIDED) * (chosen + chosen_by)


def rank_weights(k: int) -> Array:
    return 1 / np.arange(1, k + 1, dtype=np.float32)


def broad_graph(index: Array) -> Matrix:
    """Weights fall slowly with a neighbour's rank."""
    return mutual_graph(index, np.broadcast_to(rank_weights(index.shape[1]), index.shape))


def narrow_graph(index: Array, d2: Array) -> Matrix:
    """Weights halve with each rank and fall with distance too, which leaves thin paths."""
    width = np.maximum(d2[:, [index.shape[1] // 2 - 1]], 1e-30)
    return mutual_graph(
        index, np.exp(-np.minimum(4 * d2 / width + np.log(2) * np.arange(index.shape[1]), 30))
    )


def strongest_only(Z: Matrix) -> Matrix:
    """A weight of 1 on each row's nearest landmark."""
    nearest = Z.indices[Z.indptr[:-1] + Z.data.reshape(Z.shape[0], -1).argmax(axis=1)]
    return weights_matrix(nearest[:, None], np.ones((len(nearest), 1), np.float32), Z.shape[1])


def neighbours_mean(walk: Matrix, weights: Matrix, least: float = 0.02) -> Matrix:
    """Of sparse weights, for the rows of `walk`. Small ones are dropped, but never all of a row's."""
    S = walk @ weights
    S.data[S.data < np.repeat(np.minimum(1 / np.diff(S.indptr), least), np.diff(S.indptr)) * 0.999] = 0
    S.eliminate_zeros()
    return stochastic_rows(S)


def widest_gaps(points: Array, sources: Array) -> tuple[Array, Array]:
    """The longest hop on each point's best path from a source, and the spanning forest's hops (Prim)."""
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

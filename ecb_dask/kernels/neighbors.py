"""Lists of neighbours: found by comparing every pair, measured exactly, and put in order."""

from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, dense, squared_norms, tiles
from ecb_dask.kernels.draws import generator

Neighbors: TypeAlias = tuple[Array, Array]  # indices and distances, one row a query

DOUBTS = 2  # standard errors by which a recall measured on a sample is marked down


class Exhaustive:
    """Compares a query with every point, in float64."""

    def __init__(self, points: Matrix, k: int) -> None:
        self.k = k
        points = points.astype(np.float64)
        self.norms = squared_norms(points)
        self.columns = (-2 * points.T).tocsr() if sp.issparse(points) else -2 * points.T

    def query(self, queries: Matrix) -> Array:
        found = np.empty((queries.shape[0], self.k), np.int32)
        for tile in tiles(len(found), 2 * len(self.norms)):
            partial = dense(queries[tile].astype(np.float64) @ self.columns)
            partial += self.norms
            found[tile] = np.argpartition(partial, self.k - 1, axis=1)[:, : self.k]
        return found


def middle(points: Array) -> Array:
    """Return a float64 centre that outliers do not move.

    Its values are the data's, so integers stay exact.
    """
    sample = np.sort(points[:: len(points) // 256 + 1].astype(np.float64), axis=0)
    return sample[len(sample) // 2]


def spare_copies(points: Matrix, k: int) -> Array:
    """Mark all but about k copies of each repeated row: no query needs more, and no border divides them."""
    hashes = points @ generator(0, "hashes").random(points.shape[1])
    order = np.argsort(hashes)
    later = np.flatnonzero(hashes[order[k:]] == hashes[order[:-k]])
    spare = np.zeros(len(order), bool)
    spare[order[later + k]] = squared_norms(points[order[later + k]] - points[order[later]]) == 0
    return spare


def pair_distances(queries: Matrix, points: Matrix, found: Array) -> Array:
    """Return the distances from each query to `points[found]`.

    They are computed from differences, so a repeated row is at exactly 0.
    """
    n, k = found.shape
    squared = np.empty((n, k), np.float32)
    sparse = sp.issparse(points)
    for tile in tiles(n, k * (points.nnz // points.shape[0] // 8 if sparse else points.shape[1])):
        if sparse:
            steps = points[found[tile].ravel()] - queries[np.arange(tile.start, tile.stop).repeat(k)]
        else:
            steps = points.take(found[tile], axis=0)
            steps -= queries[tile, None]
            steps = steps.reshape(-1, points.shape[1])
        squared[tile] = squared_norms(steps).reshape(-1, k)
    return np.sqrt(squared, out=squared)


def closest(lists: list[Neighbors], k: int, without: Array | None = None) -> Neighbors:
    """Merge lists of neighbours that share no point, and keep each query's k nearest, nearest first.

    Query n never gets the point `without[n]`.
    """
    n, width = len(lists[0][0]), sum(indices.shape[1] for indices, _ in lists)
    k = min(k, width)
    best, least = np.empty((n, k), lists[0][0].dtype), np.empty((n, k), np.float32)
    for tile in tiles(n, 4 * width):
        indices, distances = (np.hstack([part[tile] for part in side]) for side in zip(*lists, strict=True))
        if without is not None:
            distances[indices == without[tile, None]] = np.inf
        # Floats that are not negative sort as their bits do, and the position in the low half settles ties.
        keys = distances.view(np.int32).astype(np.int64) << 32 | np.arange(indices.size).reshape(-1, width)
        keys.sort(axis=1)
        order = keys[:, :k] & 0xFFFFFFFF
        best[tile], least[tile] = indices.take(order), distances.take(order)
    return best, least


def assured_recall(hits: Array) -> float:
    """Return a recall that all queries probably reach, from the true neighbours that a sample found."""
    shares = hits.mean(axis=1)
    return float(shares.mean() - DOUBTS * shares.std() / np.sqrt(len(shares)))

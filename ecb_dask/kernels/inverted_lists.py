"""Neighbours among dense points that fit in memory, by matrix products inside k-means cells."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from ecb_dask.kernels.arrays import Array, squared_norms, tiles
from ecb_dask.kernels.distances import nearest, squared_distances
from ecb_dask.kernels.kmeans import lloyd
from ecb_dask.kernels.neighbors import assured_recall, middle

BATCH = 2**15  # queries searched together
TRAINING_POINTS = 32  # a cell
ITERATIONS = 4
ROUNDING = 2.0**-21  # of a float32 product, relative to the squared norms


class InvertedLists:
    """An index that finds a query's k nearest points by searching only some k-means cells.

    A query searches its own cell, which gives a radius that holds k points, and then each cell whose border
    lies within `reach` times that radius. A reach of 1 is exact; `calibrate` lowers it.
    """

    def __init__(self, points: Array, k: int, rng: np.random.Generator) -> None:
        self.k, self.reach = k, 1.0
        self.origin = middle(points).astype(np.float32)
        centred = points - self.origin
        self.centres, owners = _partition(centred, k, rng)
        order = np.argsort(owners, kind="stable")
        self.members, self.owners = order.astype(np.int32), owners[order]
        self.starts = np.searchsorted(self.owners, np.arange(len(self.centres) + 1)).tolist()
        # Offsets from a cell's own centre keep float32 precise where neighbours are very close.
        self.columns = [
            _as_columns(centred[order[start:stop]] - centre)
            for centre, start, stop in zip(self.centres, self.starts, self.starts[1:], strict=False)
        ]
        exact = self.centres.astype(np.float64)
        self.spans = 2 * np.sqrt(squared_distances(exact, exact)).astype(np.float32)
        self.spans[self.spans == 0] = 1
        np.fill_diagonal(self.spans, 1)

    def query(self, queries: Array) -> Array:
        """Return the numbers of each query's k nearest points."""
        homes = _owners(queries - self.origin, self.centres)
        order, step = np.argsort(homes, kind="stable"), BATCH // (1 + self.k // 64)
        found = np.empty((len(queries), self.k), np.int32)
        for start in range(0, len(order), step):
            batch = order[start : start + step]
            found[batch] = self.members[self._search(queries[batch] - self.origin, homes[batch])[0]]
        return found

    def calibrate(self, queries: Array, recall: float, effort: int | None) -> float:
        """Take the least reach that gives these points the recall, or that costs them `effort` comparisons.

        Returns the comparisons a query.
        """
        centred = queries - self.origin
        homes = _owners(centred, self.centres)
        order = np.argsort(homes, kind="stable")
        centred, homes = centred[order], homes[order]
        truth, radii = self._search(centred, homes)
        borders = self._borders(centred, homes) / np.maximum(radii, 1e-30, dtype=float)[:, None]
        needed = np.take_along_axis(borders, self.owners[truth[:, 1:]], 1)  # the first is the query itself
        sizes = np.diff(self.starts)

        def cost(reach: float) -> float:
            return float(((borders <= reach) @ sizes).mean())

        def enough(reach: float) -> bool:
            return assured_recall(needed <= reach) >= recall or (effort is not None and cost(reach) >= effort)

        steps = np.linspace(0, 1, 513).tolist()
        self.reach = steps[min(bisect_left(steps, True, key=enough), len(steps) - 1)]
        return cost(self.reach)

    def _search(self, queries: Array, homes: Array) -> tuple[Array, Array]:
        """Return the neighbours' positions in `members`, nearest first, and each query's radius at home.

        The queries must be sorted by their `homes`, which are the cells that they lie in.
        """
        best = _Shortlist(len(queries), self.k, len(self.members))
        cuts = np.searchsorted(homes, np.arange(len(self.centres) + 1))
        for cell in np.flatnonzero(np.diff(cuts)).tolist():
            for query_ids, squared in self._compare(queries, np.arange(cuts[cell], cuts[cell + 1]), cell):
                best.bounds[query_ids] = bounds = np.partition(squared, self.k - 1, axis=1)[:, self.k - 1]
                best.add(query_ids, self.starts[cell], squared, squared <= bounds[:, None])
        radii = np.sqrt(np.maximum(best.bounds, 0))

        visits = np.empty((len(self.centres), len(queries)), bool)
        for tile in tiles(len(queries), len(self.centres)):
            visits[:, tile] = (self._borders(queries[tile], homes[tile]) <= self.reach * radii[tile, None]).T
        visits[homes, np.arange(len(queries))] = False
        for cell in np.flatnonzero(visits.any(axis=1)).tolist():
            for query_ids, squared in self._compare(queries, np.flatnonzero(visits[cell]), cell):
                best.add(query_ids, self.starts[cell], squared, squared < best.bounds[query_ids, None])
        return best.positions(), radii

    def _compare(self, queries: Array, query_ids: Array, cell: int) -> Iterator[tuple[Array, Array]]:
        """Yield tiles of squared distances from `queries[query_ids]` to a cell's points."""
        columns = self.columns[cell]
        for tile in tiles(len(query_ids), columns.shape[1], 2**18):
            offsets = queries.take(query_ids[tile], axis=0)
            offsets -= self.centres[cell]
            rows = np.empty((len(offsets), len(columns)), np.float32)
            rows[:, :-2], rows[:, -2], rows[:, -1] = offsets, 1, squared_norms(offsets)
            yield query_ids[tile], rows @ columns

    def _borders(self, queries: Array, homes: Array) -> Array:
        """Return how far each query is, at least, from the plane between its home and each other cell."""
        norms = squared_norms(self.centres)
        gaps = queries @ (-2 * self.centres.T)
        gaps += norms
        gaps -= (gaps[np.arange(len(gaps)), homes] + 4 * ROUNDING * norms[homes])[:, None]
        gaps /= self.spans.take(homes, axis=0)
        return gaps


class _Shortlist:
    """The best candidates so far for each query.

    Each is packed as (query, squared distance, position) in 64 bits, so that one sort ranks them.
    """

    def __init__(self, n_queries: int, k: int, n_points: int) -> None:
        self.k = k
        self.bounds = np.empty(n_queries, np.float32)  # no point beyond can be among a query's k nearest
        self.position_bits = n_points.bit_length()
        self.query_shift = 63 - n_queries.bit_length()
        self.lost_bits = max(31 + self.position_bits - self.query_shift, 0)
        self.keys: list[Array] = []
        self.count = 0

    def add(self, query_ids: Array, first: int, squared: Array, chosen: Array) -> None:
        flat = np.flatnonzero(chosen)
        rows = flat // squared.shape[1]
        keys = np.maximum(squared.ravel().take(flat).view(np.int32), 0).astype(np.int64)
        keys >>= self.lost_bits
        keys <<= self.position_bits
        keys += flat
        keys += (
            (query_ids << self.query_shift) + (first - np.arange(len(query_ids)) * squared.shape[1])
        ).take(rows)
        self.keys.append(keys)
        self.count += len(keys)
        if self.count > 4 * self.k * len(self.bounds):
            self._prune()

    def positions(self) -> Array:
        self._prune()
        return self.keys[0].reshape(-1, self.k) & ((1 << self.position_bits) - 1)

    def _prune(self) -> None:
        """Keep the k best of each query that has begun, and tighten its bound."""
        keys = np.concatenate(self.keys)
        keys.sort()
        begun = np.arange((keys[-1] >> self.query_shift) + 1)
        best = keys[np.searchsorted(keys, begun << self.query_shift)[:, None] + np.arange(self.k)]
        bits = (best[:, -1] & ((1 << self.query_shift) - 1)) >> self.position_bits << self.lost_bits
        self.bounds[begun] = bits.astype(np.int32).view(np.float32)
        self.keys, self.count = [best.ravel()], best.size


def _partition(points: Array, k: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return about √n centres, each the nearest to at least k points, and the cell of each point."""
    count = max(min(int(np.sqrt(len(points))), len(points) // (4 * k)), 1)
    sample = points[rng.choice(len(points), min(TRAINING_POINTS * count, len(points)), replace=False)]
    # Uniform seeds follow the density, so that cells stay even on skewed data.
    centres = lloyd(sample, sample[:count], ITERATIONS)[1]
    owners = _owners(points, centres)
    large = np.bincount(owners, minlength=count) >= k
    orphans = ~large[owners]
    owners = (np.cumsum(large) - 1).astype(np.int16)[owners]
    owners[orphans] = _owners(points[orphans], centres[large])
    return centres[large], owners


def _owners(points: Array, centres: Array) -> Array:
    return nearest(points, centres, 1)[0][:, 0].astype(np.int16)  # 16 bits are sorted by radix


def _as_columns(offsets: Array) -> Array:
    """Return the matrix that takes (x, 1, ‖x‖²) to the squared distances from x."""
    return np.vstack([-2 * offsets.T, squared_norms(offsets), np.ones(len(offsets), np.float32)])

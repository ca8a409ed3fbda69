"""Divides space into overlapping regions that hold equally many rows, however skewed the data is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, squared_norms

POWER_STEPS = 6
JITTER = 1e-5  # of a typical norm: above float32's rounding, below any distance that it can tell


@dataclass(frozen=True)
class Plane:
    """Each row brings a `lot` between 0 and 1 that nudges it, so that a plane can divide identical rows."""

    normal: Array
    jitter: float
    offset: float = 0.0

    def heights(self, points: Matrix, lots: Array) -> Array:
        return points @ self.normal + self.jitter * lots - self.offset


@dataclass(frozen=True)
class SpillTree:
    """A row is at home in one region, and a guest in each that it misses by no more than its `limit`."""

    first: int  # the number of its first region
    limit: float
    plane: Plane | None = None
    sides: tuple["SpillTree", ...] = ()

    def route(self, points: Matrix, lots: Array) -> tuple[Array, Array, Array]:
        """For each copy of a row: its region, the row, and whether that is its home."""
        visits = self._visit(points, lots, np.arange(len(lots)), np.zeros(len(lots)))
        regions, rows, at_home = map(np.concatenate, zip(*visits, strict=True))
        return regions, rows, at_home

    def _visit(self, points: Matrix, lots: Array, rows: Array, misses: Array) -> Iterator[tuple[Array, ...]]:
        near = misses <= self.limit
        rows, misses = rows[near], misses[near]
        if self.plane is None:
            yield np.full(len(rows), self.first, np.int32), rows, misses == 0
        elif len(rows):
            heights = self.plane.heights(points[rows], lots[rows])
            for side, further in zip(self.sides, _misses(misses, heights), strict=True):
                yield from side._visit(points, lots, rows, further)


def grow_spill_tree(sample: Matrix, regions: int, share: float, rng: np.random.Generator) -> SpillTree:
    """A tree whose regions each take `share` of the rows, guests included.

    Half of the sample aims the planes and the other half places them, or regions would overflow in
    many dimensions.
    """
    lots = rng.random(sample.shape[0])
    quota = share * (len(lots) // 2)

    def grow(first: int, count: int, rows: Array, misses: Array) -> SpillTree:
        placing = rows % 2 == 1
        ranked, room = np.sort(misses[placing]), int(np.ceil(quota * count))
        limit = float(ranked[room]) if room < len(ranked) else np.inf
        if count == 1:
            return SpillTree(first, limit)
        rows, placing, misses = (column[misses <= limit] for column in (rows, placing, misses))
        plane = _principal_plane(sample[rows[~placing & (misses == 0)]], rng)
        heights = plane.heights(sample[rows], lots[rows])
        half = count // 2
        offset = float(np.quantile(heights[placing & (misses == 0)], half / count))
        below, above = _misses(misses, heights - offset)
        sides = grow(first, half, rows, below), grow(first + half, count - half, rows, above)
        return SpillTree(first, limit, Plane(plane.normal, plane.jitter, offset), sides)

    return grow(0, regions, np.arange(len(lots)), np.zeros(len(lots)))


def _misses(misses: Array, heights: Array) -> tuple[Array, Array]:
    """By how far rows miss the lower and the upper side. One of the two is always more than 0."""
    gaps = np.hypot(misses, np.maximum(np.abs(heights), 1e-100))
    return np.where(heights > 0, gaps, misses), np.where(heights > 0, misses, gaps)


def _principal_plane(points: Matrix, rng: np.random.Generator) -> Plane:
    normal = rng.standard_normal(points.shape[1])
    normal /= np.linalg.norm(normal)
    if points.shape[0] == 0:
        return Plane(normal.astype(np.float32), 1e-30)
    for _ in range(POWER_STEPS):
        along = points @ normal.astype(np.float32)
        step = (points.T @ (along - along.mean())).astype(np.float64)
        if step.any():
            normal = step / np.linalg.norm(step)
    jitter = JITTER * float(np.sqrt(np.median(squared_norms(points))))
    return Plane(normal.astype(np.float32), max(jitter, 1e-30))

"""Divides space into overlapping regions that hold equally many rows, however skewed the data is.

Each row brings a `lot` between 0 and 1 that nudges it, so that even identical rows can be divided.
Rows marked `spare` stay at home, or a crowd of repeats would take up all the room for guests.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, squared_norms, unit_rows
from ecb_dask.kernels.neighbors import middle

POWER_STEPS = 6
JITTER = 1e-5  # of a typical norm, which is above float32's rounding
TINY, HUGE = 1e-30, 1e300


@dataclass(frozen=True)
class Plane:
    normal: Array
    jitter: float
    offset: float = 0.0

    def heights(self, points: Matrix, lots: Array) -> Array:
        return points @ self.normal + self.jitter * lots - self.offset


@dataclass(frozen=True)
class SpillTree:
    """A tree of planes that sends each row to one or more regions.

    A row is at home in one region, and a guest in each that it misses by no more than that region's `limit`.
    """

    first: int  # the number of its first region
    limit: float
    plane: Plane | None = None
    sides: tuple["SpillTree", ...] = ()

    @classmethod
    def from_tuple(cls, values: tuple) -> "SpillTree":
        """Rebuild a tree from what `dataclasses.astuple` made of it."""
        first, limit, plane, sides = values
        return cls(first, limit, plane and Plane(*plane), tuple(map(cls.from_tuple, sides)))

    @property
    def n_regions(self) -> int:
        return sum(side.n_regions for side in self.sides) or 1

    def route(self, points: Matrix, lots: Array, spare: Array) -> tuple[Array, Array, Array]:
        """Return, for each copy of a row, its region, the row, and whether that region is its home."""

        def visit(node: SpillTree, rows: Array, misses: Array) -> Iterator[tuple[Array, ...]]:
            near = misses <= node.limit
            rows, misses = rows[near], misses[near]
            if node.plane is None:
                yield np.full(len(rows), node.first, np.int32), rows, misses == 0
            elif len(rows):
                heights = node.plane.heights(points[rows], lots[rows])
                for side, further in zip(node.sides, _misses(misses, heights, spare[rows]), strict=True):
                    yield from visit(side, rows, further)

        visits = visit(self, np.arange(len(lots)), np.zeros(len(lots)))
        nothing = np.empty(0, np.int32), np.empty(0, np.intp), np.empty(0, bool)
        regions, rows, at_home = map(np.concatenate, zip(nothing, *visits, strict=True))
        return regions, rows, at_home


def grow_spill_tree(
    sample: Matrix, spare: Array, regions: int, share: float, rng: np.random.Generator
) -> SpillTree:
    """Grow a tree whose regions each take `share` of the rows, guests included.

    Half of the sample aims the planes and the other half places them, or regions would overflow in
    many dimensions.
    """
    lots = rng.random(len(spare))
    placers = rng.permutation(len(spare)) % 2 == 0

    def grow(first: int, count: int, rows: Array, misses: Array) -> SpillTree:
        ranked, room = np.sort(misses[placers[rows]]), ceil(share * count * len(spare) / 2)
        limit = min(float(ranked[room]), HUGE) if room < len(ranked) else HUGE
        if count == 1:
            return SpillTree(first, limit)
        rows, misses = rows[misses <= limit], misses[misses <= limit]
        plane = _principal_plane(sample[rows[~placers[rows] & (misses == 0)]], rng)
        heights = plane.heights(sample[rows], lots[rows])
        half = count // 2
        offset = float(np.quantile(heights[placers[rows] & (misses == 0)], half / count))
        below, above = _misses(misses, heights - offset, spare[rows])
        sides = grow(first, half, rows, below), grow(first + half, count - half, rows, above)
        return SpillTree(first, limit, replace(plane, offset=offset), sides)

    return grow(0, regions, np.arange(len(spare)), np.zeros(len(spare)))


def _misses(misses: Array, heights: Array, spare: Array) -> tuple[Array, Array]:
    """Return by how far rows miss the lower and the upper side. One of the two is always more than 0."""
    gaps = np.where(spare, np.inf, np.hypot(misses, np.maximum(np.abs(heights), TINY**2)))
    return np.where(heights > 0, gaps, misses), np.where(heights > 0, misses, gaps)


def _principal_plane(points: Matrix, rng: np.random.Generator) -> Plane:
    """Return a plane across the main axis of the rows' directions from their middle.

    Outliers cannot turn that axis, since every direction has length 1.
    """
    normal = rng.standard_normal(points.shape[1], np.float32)
    if points.shape[0] == 0:
        return Plane(normal / np.linalg.norm(normal), TINY)
    jitter = JITTER * float(np.sqrt(np.median(squared_norms(points))))
    directions = unit_rows(points if sp.issparse(points) else points - middle(points).astype(np.float32))
    for _ in range(POWER_STEPS):
        along = directions @ normal
        step = directions.T @ (along - along.mean())
        normal = step if np.linalg.norm(step) > 0 else normal
        normal /= np.linalg.norm(normal)
    return Plane(normal, max(jitter, TINY))

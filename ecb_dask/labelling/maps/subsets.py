"""The rows that a picture shows: a sample, or a window of a scene. Only their blocks are read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ecb_dask.blocks import Executor, Rows, share, task
from ecb_dask.blocks.weak import VoteParts
from ecb_dask.io.data.readers.cube import CubeSource
from ecb_dask.kernels.arrays import Array, Matrix

STRIP_VALUES = 2**22  # about how many one task reads of a window, if the file's tiles allow
SLACK = 0.1  # of the view, loaded on each side, so that a small pan needs nothing new
MARGIN = 20  # pixels, the furthest that a model looks: what is in view is answered as in the whole scene


class View(NamedTuple):
    """What is on the screen, in pixels of the scene. It may reach beyond the scene's edges."""

    top: float
    bottom: float
    left: float
    right: float


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Array  # in order
    image_shape: None = None


@dataclass(frozen=True, eq=False)
class Window:
    """Every `step`th pixel of some lines and columns of a scene. Each stands for a square of that side."""

    lines: range
    columns: range
    grid: tuple[int, int]

    @classmethod
    def around(cls, view: View, grid: tuple[int, int], most: int) -> "Window":
        """Make a window that holds the view and a margin, in about `most` pixels or fewer."""
        spans = [
            _clipped(low, high, size, max(SLACK * (high - low), MARGIN))
            for low, high, size in ((*view[:2], grid[0]), (*view[2:], grid[1]))
        ]
        step = math.ceil(math.sqrt(math.prod(high - low for low, high in spans) / most))
        lines, columns = (range(low - low % step, high, step) for low, high in spans)
        return cls(lines, columns, grid)

    @classmethod
    def whole(cls, grid: tuple[int, int], most: int) -> "Window":
        return cls.around(View(0, grid[0], 0, grid[1]), grid, most)

    def following(self, view: View, most: int) -> "Window":
        """Keep this window if it still holds the view and no finer one would. Otherwise make a new one."""
        wanted = Window.around(view, self.grid, most)
        seen = _clipped(*view[:2], self.grid[0], MARGIN), _clipped(*view[2:], self.grid[1], MARGIN)
        spans = zip((self.lines, self.columns), seen, strict=True)
        holds = all(span.start <= low and high <= span.stop for span, (low, high) in spans)
        return self if holds and self.step <= wanted.step else wanted

    @property
    def step(self) -> int:
        return self.lines.step

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.lines), len(self.columns)

    @property
    def image_shape(self) -> tuple[int, int] | None:
        """The shape as a model may see it, or None if pixels are left out, which hides the surroundings."""
        return self.shape if self.step == 1 else None

    @cached_property
    def rows(self) -> Array:
        return np.add.outer(np.array(self.lines) * self.grid[1], self.columns).ravel()

    def squares_of(self, rows: Array) -> Array:
        """Find the place in `self.rows` of the square that holds each pixel, or -1 outside the window."""
        lines, columns = np.divmod(rows, self.grid[1])
        down, across = (lines - self.lines.start) // self.step, (columns - self.columns.start) // self.step
        height, width = self.shape
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        return np.where(inside, down * width + across, -1)


Subset = Sample | Window


def subset_of(rows: Rows, subset: Subset, columns: list[int] | None = None) -> Rows:
    """Take the subset as lazy rows, with all the columns or only some."""
    cuts = np.searchsorted(subset.rows, rows.bounds)
    blocks = np.flatnonzero(np.diff(cuts)).tolist()
    each = [subset.rows[cuts[i] : cuts[i + 1]] for i in blocks]
    chunks = rows.map("in view", _selected, columns, blocks=blocks, each=each)
    if (weak := rows.weak) is not None:
        votes = VoteParts([weak.take(subset.rows, rows.bounds)], np.array([0, len(subset.rows)]))
        weak = replace(weak, tables=[votes])
    width = rows.n_features if columns is None else len(columns)
    facts = {"sparse": rows.sparse, "grid": subset.image_shape, "weak": weak}
    return Rows.from_chunks(chunks, np.unique(cuts), width, **facts)


def read_bands(rows: Rows, subset: Subset, bands: Sequence[int], executor: Executor) -> Array:
    """Read some bands of the subset's pixels, for a picture.

    A raster file reads a window for itself: only the tiles in view, and its overviews if it has any.
    """
    if not (isinstance(source := rows.source, CubeSource) and isinstance(subset, Window)):
        return np.concatenate(executor.compute(subset_of(rows, subset, list(bands)).as_blocks()))
    assert source.bounds is not None
    tile_lines = int(source.bounds[1]) // source.width
    strip_lines = tile_lines * max(STRIP_VALUES // (int(source.bounds[1]) * source.n_features), 1)
    lines, shared = subset.lines, share(source, "source")
    cuts = [0, *(np.flatnonzero(np.diff(np.array(lines) // strip_lines)) + 1).tolist(), len(lines)]
    strips = [
        range(lines[a], min(lines[b - 1] + lines.step, lines.stop), lines.step) for a, b in pairwise(cuts)
    ]
    parts = [task("in view", CubeSource.window, shared, strip, subset.columns, bands) for strip in strips]
    return np.concatenate(executor.compute(parts))


def _selected(block: Matrix, first_row: int, columns: list[int] | None, rows: Array) -> Matrix:
    chosen = block[rows - first_row]
    return chosen if columns is None else chosen[:, columns]


def _clipped(low: float, high: float, size: int, margin: float) -> tuple[int, int]:
    """Round a span and its margin out to whole pixels within the scene, of which it keeps at least one."""
    first = min(max(math.floor(low - margin), 0), size - 1)
    return first, max(min(math.ceil(high + margin), size), first + 1)

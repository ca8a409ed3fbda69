"""The pixels under a brush or inside a polygon: those whose centres are.

Places are (line, column), counted in pixels from the scene's top left corner. Each function gives the
pixels' rows, and a step. The step is 1, unless there are so many that only every `step`th line and column
is taken.
"""

import math

import numpy as np
from matplotlib.path import Path

from ecb_dask.kernels.arrays import Array

MAX_PIXELS = 20_000  # about the most that one stroke labels: more teach nothing, and slow every later save
MAX_TESTED = 2**20  # pixels of a polygon's bounding box


def brushed(path: Array, width: float, grid: tuple[int, int]) -> tuple[Array, int]:
    along = np.append(0, np.hypot(*np.diff(path, axis=0).T).cumsum())
    area = min((along[-1] + width) * width, math.prod(grid))
    step = math.ceil(math.sqrt(area / MAX_PIXELS))
    stops = np.linspace(0, along[-1], math.ceil(along[-1] / max(step / 2, width / 8)) + 1)
    dabs = np.column_stack([np.interp(np.union1d(stops, along), along, axis) for axis in path.T])
    reach = math.ceil(width / 2 / step) + 1
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    near = ((dabs // step).astype(np.int64)[:, None] + offsets) * step
    # The pixel under the pointer is taken, however thin the brush.
    touched = (np.linalg.norm(near + 0.5 - dabs[:, None], axis=2) <= width / 2) | ~offsets.any(axis=1)
    return _rows(near[touched], grid), step


def enclosed(corners: Array, grid: tuple[int, int]) -> tuple[Array, int]:
    low, high = (
        np.clip(np.floor(end), 0, np.subtract(grid, 1)).astype(np.int64)
        for end in (corners.min(axis=0), corners.max(axis=0))
    )
    step = math.ceil(math.sqrt(np.prod(high + 1 - low) / MAX_TESTED))
    lattice = np.mgrid[low[0] : high[0] + 1 : step, low[1] : high[1] + 1 : step].reshape(2, -1).T
    inside = lattice[Path(corners).contains_points(lattice + 0.5)]
    step *= max(math.ceil(math.sqrt(len(inside) / MAX_PIXELS)), 1)
    return _rows(inside[~((inside - low) % step).any(axis=1)], grid), step


def under_eraser(rows: Array, path: Array, width: float, grid: tuple[int, int]) -> Array:
    """Return those of some pixels that an eraser passes over. It misses none, however long its path."""
    centres = np.column_stack(np.divmod(rows, grid[1])) + 0.5
    reach = max(width / 2, math.sqrt(0.5))
    near = ((centres >= path.min(axis=0) - reach) & (centres <= path.max(axis=0) + reach)).all(axis=1)
    rows, centres, touched = rows[near], centres[near], np.zeros(near.sum(), bool)
    for start, move in zip(path, np.diff(path, axis=0, append=path[-1:]), strict=True):
        share = ((centres - start) @ move / max(move @ move, 1e-12)).clip(0, 1)
        touched |= np.hypot(*(centres - start - share[:, None] * move).T) <= reach
    return rows[touched]


def _rows(pixels: Array, grid: tuple[int, int]) -> Array:
    inside = pixels[((pixels >= 0) & (pixels < grid)).all(axis=1)]
    return np.unique(inside[:, 0] * grid[1] + inside[:, 1])

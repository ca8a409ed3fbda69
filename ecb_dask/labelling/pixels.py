"""A pixel in its surroundings."""

from typing import NamedTuple

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.maps.bands import brightness, contrast_limits, shown_bands
from ecb_dask.labelling.pictures import Picture, image_url

RADIUS = 20
CONTRAST_BLOCKS = 16


class Look(NamedTuple):
    """How a scene's pixels are drawn. It is the same on every card, so that colours can be compared."""

    bands: list[int]
    caption: str
    limits: Array


def look_of(rows: Rows, executor: Executor) -> Look:
    bands, caption = shown_bands(rows.feature_names or [f"band {i + 1}" for i in range(rows.n_features)])
    sizes = np.diff(rows.bounds)
    blocks = np.unique(np.linspace(0, len(sizes) - 1, CONTRAST_BLOCKS).astype(int)).tolist()
    places = [np.arange(0, sizes[i], 7) for i in blocks]
    parts = executor.compute(rows.map("contrast", _bands_at, bands, blocks=blocks, each=places))
    return Look(bands, caption, contrast_limits(np.concatenate(parts)))


def pixel_pictures(rows: Rows, chosen: Array, look: Look, executor: Executor) -> list[Picture]:
    windows = _windows(rows, chosen)
    wanted = np.unique(windows[windows >= 0])
    cuts = np.searchsorted(wanted, rows.bounds)
    blocks = np.flatnonzero(np.diff(cuts)).tolist()
    places = [wanted[cuts[i] : cuts[i + 1]] - rows.bounds[i] for i in blocks]
    parts = executor.compute(rows.map("surroundings", _bands_at, look.bands, blocks=blocks, each=places))
    values = np.where(
        windows[..., None] >= 0, np.concatenate(parts)[np.searchsorted(wanted, windows)], np.nan
    )
    scenes = brightness(values, look.limits)
    return [Picture(look.caption, image_url(scene), is_marked=True) for scene in scenes]


def _windows(rows: Rows, chosen: Array) -> Array:
    """The rows around each chosen one, as (chosen, lines, columns), with -1 beyond the image's edge."""
    assert rows.grid is not None
    (height, width), steps = rows.grid, np.arange(-RADIUS, RADIUS + 1)
    lines = (chosen // width)[:, None, None] + steps[:, None]
    columns = (chosen % width)[:, None, None] + steps
    inside = (lines >= 0) & (lines < height) & (columns >= 0) & (columns < width)
    return np.where(inside, lines * width + columns, -1)


def _bands_at(block: Array, first_row: int, bands: list[int], places: Array) -> Array:
    return block[places[:, None], bands]

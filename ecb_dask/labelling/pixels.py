"""A pixel in its surroundings, beside the present map."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ecb_dask.blocks import Executor, Lazy, Rows, task
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.findings import Findings
from ecb_dask.labelling.pictures import Picture, image_url
from ecb_dask.models.prediction import Prediction, best_codes
from ecb_dask.plot.style import class_colours

RADIUS = 20
CENTRE = (0.5, 0.5)
TRUE_COLOUR = (
    r"red|b0?4",
    r"green|b0?3",
    r"blue|b0?2",
)  # by name, or as Sentinel-2 and Landsat 8 number them


def pixel_pictures(
    rows: Rows, chosen: Array, findings: Findings | None, executor: Executor
) -> list[list[Picture]]:
    windows = _windows(rows, chosen)
    names = rows.feature_names or [f"band {band + 1}" for band in range(rows.n_features)]
    bands = _shown_bands(names)

    def read(blocks: list[int], places: list[Array]) -> list[Lazy]:
        return rows.map("surroundings", _bands_at, bands, blocks=blocks, each=places)

    values = _gathered(rows, windows, read, executor)
    low, high = np.nanpercentile(values, [2, 98], axis=(0, 1, 2))
    scenes = (values - low) / np.where(high > low, high - low, 1)
    caption = "Surroundings: " + ", ".join(names[band] for band in bands)
    pictures = [[Picture(caption, image_url(scene), CENTRE)] for scene in scenes]
    if findings is not None:

        def predict(blocks: list[int], places: list[Array]) -> list[Lazy]:
            parts = zip(predict_blocks(rows, findings.fitted, findings.labels, blocks), places, strict=True)
            return [task("map", _codes_at, part, own) for part, own in parts]

        codes = np.nan_to_num(_gathered(rows, windows, predict, executor)[..., 0], nan=-1).astype(int)
        colours = np.vstack([class_colours(findings.labels.n_classes, findings.palette), [1, 1, 1]])
        for own, window in zip(pictures, codes, strict=True):
            own.append(Picture("The present map", image_url(colours[window]), CENTRE))
    return pictures


def _windows(rows: Rows, chosen: Array) -> Array:
    """The rows around each chosen one, as (chosen, lines, columns), with -1 beyond the image's edge."""
    assert rows.grid is not None
    (height, width), steps = rows.grid, np.arange(-RADIUS, RADIUS + 1)
    lines = (chosen // width)[:, None, None] + steps[:, None]
    columns = (chosen % width)[:, None, None] + steps
    inside = (lines >= 0) & (lines < height) & (columns >= 0) & (columns < width)
    return np.where(inside, lines * width + columns, -1)


def _shown_bands(names: Sequence[str]) -> list[int]:
    found = [[i for i, name in enumerate(names) if re.fullmatch(own, name, re.I)] for own in TRUE_COLOUR]
    if all(found):
        return [own[0] for own in found]
    return [0, 1, 2] if len(names) == 3 else [len(names) * sixths // 6 for sixths in (5, 3, 1)]


def _gathered(
    rows: Rows, windows: Array, tasks: Callable[[list[int], list[Array]], list[Lazy]], executor: Executor
) -> Array:
    """What `tasks(blocks, places in each)` find, laid out as the windows are. NaN is beyond the edge."""
    wanted = np.unique(windows[windows >= 0])
    cuts = np.searchsorted(wanted, rows.bounds)
    blocks = np.flatnonzero(np.diff(cuts)).tolist()
    places = [wanted[cuts[i] : cuts[i + 1]] - rows.bounds[i] for i in blocks]
    values = np.concatenate(executor.compute(tasks(blocks, places)))
    return np.where(windows[..., None] >= 0, values[np.searchsorted(wanted, windows)], np.nan)


def _bands_at(block: Array, first_row: int, bands: list[int], places: Array) -> Array:
    return block[places[:, None], bands]


def _codes_at(prediction: Prediction, places: Array) -> Array:
    return best_codes(prediction.proba[places])[:, None]

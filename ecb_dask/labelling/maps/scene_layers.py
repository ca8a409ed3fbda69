"""The images of a scene's picture, each as the columns of a Bokeh source. The plot's y is the line."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.maps.bands import brightness, contrast_limits
from ecb_dask.labelling.maps.colouring import GREY, as_bytes
from ecb_dask.labelling.maps.subsets import Window, read_bands

MAX_DOTS = 1000


class Composite(NamedTuple):
    """Three bands of a window, and the values that they show as black and as full brightness."""

    image: dict[str, Any]
    limits: Array


class Marks(NamedTuple):
    """The labels in a window. Those that touch no other also get a dot, since a pixel is hard to see."""

    image: dict[str, Any]
    dots: dict[str, Any]


def composite(
    rows: Rows, executor: Executor, window: Window, bands: tuple[int, ...], limits: Array | None = None
) -> Composite:
    """Draw three bands as red, green and blue, with no-data clear.

    Without `limits`, the window's values set the contrast.
    """
    values = read_bands(rows, window, bands, executor)
    limits = contrast_limits(values) if limits is None else limits
    colours = np.column_stack([brightness(values, limits), np.isfinite(values).all(axis=1)])
    return Composite(image(window, (255 * np.nan_to_num(colours)).astype(np.uint8)), limits)


def marks(window: Window, labels: Mapping[int, str], colours: Mapping[str, str]) -> Marks:
    rows = np.fromiter(labels, np.int64, len(labels))
    known = {name: code for code, name in enumerate(colours)}
    codes = np.fromiter((known.get(name, len(known)) for name in labels.values()), np.int64, len(labels))
    palette, squares = [*colours.values(), GREY], window.squares_of(rows)
    rgba = np.zeros((len(window.rows), 4), np.uint8)
    rgba[squares[squares >= 0]] = as_bytes(palette)[codes[squares >= 0]]

    width = window.grid[1]
    beside = np.add.outer([-width, 0, width], [-1, 0, 1]).ravel()
    seen = np.flatnonzero(squares >= 0)
    alone = seen[np.isin(rows[seen, None] + beside, rows).sum(axis=1) == 1][-MAX_DOTS:]
    dots = centres(rows[alone], width) | {"colour": [palette[code] for code in codes[alone]]}
    return Marks(image(window, rgba), dots)


def centres(rows: Array, width: int) -> dict[str, Any]:
    return {"x": rows % width + 0.5, "y": rows // width + 0.5}


def image(window: Window, rgba: Array) -> dict[str, Any]:
    """Make a source's columns from four bytes for each of the window's pixels."""
    height, width = (window.step * length for length in window.shape)
    pixels = np.ascontiguousarray(rgba).view(np.uint32).reshape(window.shape)
    return {
        "image": [pixels],
        "x": [window.columns.start],
        "y": [window.lines.start],
        "dw": [width],
        "dh": [height],
    }


def no_image() -> dict[str, Any]:
    return {name: [] for name in ("image", "x", "y", "dw", "dh")}

"""The pictures on cards, which travel inside the page as data URLs."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from ecb_dask.io.data.readers.raw import PICTURES
from ecb_dask.io.locations import is_url
from ecb_dask.kernels.arrays import Array
from ecb_dask.report.thumbnails import data_url, thumbnail

SIDE = 360  # pixels


class Picture(NamedTuple):
    caption: str
    url: str
    is_marked: bool  # whether the row is only the pixel at its centre


def image_url(colours: Array) -> str:
    """Encode an image of red, green and blue between 0 and 1. NaN is drawn white."""
    return data_url(Image.fromarray((255 * np.nan_to_num(colours, nan=1).clip(0, 1)).astype(np.uint8)), "png")


def file_picture(cell: str, root: str) -> Picture | None:
    """Read the picture that a cell names, if it names one within the data's own storage."""
    is_elsewhere = is_url(cell) and not (is_url(root) and cell.startswith(f"{root.rstrip('/')}/"))
    if is_elsewhere or not cell.lower().endswith(PICTURES) or len(cell) > 255 or not cell.isprintable():
        return None
    return (found := thumbnail(cell, root, SIDE)) and Picture(cell, found.url, is_marked=False)

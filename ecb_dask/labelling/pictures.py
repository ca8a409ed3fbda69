"""Small images that travel inside the page."""

import base64
import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from ecb_dask.encoders.pictures import place_of, read_picture
from ecb_dask.io.data.readers.raw import PICTURES
from ecb_dask.io.locations import is_url
from ecb_dask.kernels.arrays import Array

THUMBNAIL = (360, 360)


class Picture(NamedTuple):
    caption: str
    url: str
    is_marked: bool  # whether the row is only the pixel at its centre


def image_url(colours: Array) -> str:
    """From red, green and blue between 0 and 1. NaN is white."""
    return _url(Image.fromarray((255 * np.nan_to_num(colours, nan=1).clip(0, 1)).astype(np.uint8)), "png")


def file_picture(cell: str, root: str) -> Picture | None:
    """The picture that a cell names, if it names one. No cell makes the page call on another host."""
    is_elsewhere = is_url(cell) and not (is_url(root) and cell.startswith(f"{root.rstrip('/')}/"))
    if is_elsewhere or not cell.lower().endswith(PICTURES) or len(cell) > 255 or not cell.isprintable():
        return None
    if (image := read_picture(place_of(cell, root))) is None:
        return None
    image.thumbnail(THUMBNAIL)
    return Picture(cell, _url(image, "jpeg"), is_marked=False)


def _url(image: Image.Image, kind: str) -> str:
    image.save(file := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"

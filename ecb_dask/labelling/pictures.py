"""Small images that travel inside the page."""

import base64
import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from ecb_dask.kernels.arrays import Array


class Picture(NamedTuple):
    caption: str
    url: str
    mark: tuple[float, float]  # where the row is, as shares of the width and the height


def image_url(colours: Array) -> str:
    """From red, green and blue between 0 and 1. NaN is white."""
    file = io.BytesIO()
    Image.fromarray((255 * np.nan_to_num(colours, nan=1).clip(0, 1)).astype(np.uint8)).save(file, "png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

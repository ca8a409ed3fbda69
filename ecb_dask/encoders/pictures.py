"""Picture files, as a person would see them."""

import os
from io import BytesIO
from typing import Any

import numpy as np

from ecb_dask.io.locations import filesystem, is_url, reading, require, version_of


def place_of(path: str, root: str) -> str:
    """A relative path starts from the folder `root`."""
    return path if is_url(path) else os.path.join(root, os.path.expanduser(path))


def version_at(place: str) -> tuple[str, ...]:
    """What changes when the file does. It is empty if there is no such file."""
    fs, path = filesystem(place)
    with reading(place):
        try:
            return version_of(fs.info(path if is_url(place) else os.path.realpath(path)))
        except (FileNotFoundError, NotADirectoryError):
            return ()


def read_picture(place: str) -> Any:
    """An upright RGB picture, or None if the file is absent or damaged.

    Storage that fails is an error instead, since the picture may be sound.
    """
    image = require("PIL.Image", "embed")
    fs, path = filesystem(place)
    with reading(place):
        try:
            content = fs.cat_file(path)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None
    try:
        picture = require("PIL.ImageOps", "embed").exif_transpose(image.open(BytesIO(content)))
        picture.load()
    except MemoryError:
        raise
    except Exception:  # each of Pillow's decoders has errors of its own
        return None
    if picture.mode.startswith(("I", "F")):  # Pillow would make every value above 255 white
        values = np.nan_to_num(np.asarray(picture, np.float64))
        picture = image.fromarray(np.uint8(np.rint(255 * (values - values.min()) / (np.ptp(values) or 1))))
    if picture.has_transparency_data:  # what lies under a clear pixel is arbitrary
        picture = image.alpha_composite(image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")

"""Small copies of the pictures of a run with --embed, for the rows that the page names."""

import base64
import io
from typing import NamedTuple

from ecb_dask.encoders.pictures import place_of, read_picture

SIDE = 128  # pixels


class Thumbnail(NamedTuple):
    url: str  # a data URL


def thumbnail(path: str, root: str) -> Thumbnail | str:
    """Words stand in for a picture that is gone or damaged."""
    if not path or (picture := read_picture(place_of(path, root))) is None:
        return "(no picture)"
    picture.thumbnail((SIDE, SIDE))
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return Thumbnail(f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}")

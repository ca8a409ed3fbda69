"""Small copies of the data's pictures, which travel inside the report and the labelling page."""

import base64
import io
from typing import TYPE_CHECKING, NamedTuple

from ecb_dask.encoders.pictures import place_of, read_picture

if TYPE_CHECKING:
    from PIL.Image import Image


class Thumbnail(NamedTuple):
    url: str  # a data URL


def thumbnail(path: str, root: str, side: int) -> Thumbnail | None:
    """Shrink a picture to at most `side` pixels. Return None if it is gone or damaged."""
    if not path or (picture := read_picture(place_of(path, root))) is None:
        return None
    picture.thumbnail((side, side))
    return Thumbnail(data_url(picture, "jpeg"))


def data_url(picture: "Image", kind: str) -> str:
    picture.save(file := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"

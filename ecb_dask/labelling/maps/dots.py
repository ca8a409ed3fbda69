"""The dots that are in view, as the columns of Bokeh sources.

Many dots are sent as one image, which any browser pans smoothly and redraws between two keys.
"""

from typing import Any, NamedTuple

import numpy as np

from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.maps.colouring import GREY, Colouring, as_bytes
from ecb_dask.labelling.maps.scene_layers import no_image

MAX_SHAPES = 3000  # the most dots that the browser draws one by one
SLACK = 0.15  # of the view, drawn on each side, so that a pan does not begin with a blank
LONGEST_SIDE = 1400  # of the image, in pixels
FADED = 0.3  # the colour that is left to the dots outside a lasso


class Dots(NamedTuple):
    """The dots as single shapes or as one image. The other of the two is empty."""

    shapes: dict[str, Any]
    image: dict[str, Any]


def draw_dots(
    places: Array,
    order: Array,
    colouring: Colouring | None,
    inside: Array | None,
    edges: tuple[float, float, float, float],
    width: int,
) -> Dots:
    """Draw the dots on one another in `order`, for a view with these `edges` that is `width` pixels wide."""
    rgba = np.tile(as_bytes([GREY])[0], (len(places), 1))
    if colouring is not None:
        rgba = np.where(colouring.rgba[:, 3:] > 0, colouring.rgba, rgba)
    if inside is not None:
        rgba[~inside] = 255 - FADED * (255 - rgba[~inside])
    low, span = np.array(edges[::2]), np.subtract(edges[1::2], edges[::2])
    pixel = max(span[0] / width, span.max() * (1 + 2 * SLACK) / LONGEST_SIDE)
    low, shape = low - SLACK * span, np.ceil((1 + 2 * SLACK) * span / pixel).astype(int)
    if len(order) > MAX_SHAPES:
        order = order[((places[order] >= low) & (places[order] < low + shape * pixel)).all(axis=1)]
    size = float(np.clip(400 / np.sqrt(len(order) + 1), 2, np.clip(span.min() / pixel / 80, 5, 8)))
    if len(order) <= MAX_SHAPES:
        x, y = places[order].T
        colour = rgba[order].view(">u4").ravel().astype(np.uint32)  # Bokeh takes 0xRRGGBBAA.
        return Dots({"x": x, "y": y, "colour": colour, "size": np.full(len(x), size)}, no_image())

    side = round(size + 0.5)
    offsets = np.array(
        [step for step in np.ndindex(side, side) if np.hypot(*np.add(step, 0.5 - side / 2)) < side / 2]
    )
    covered = (((places[order] - low) / pixel + 0.5 - side / 2).astype(int)[:, None] + offsets).clip(
        0, shape - 1
    )
    image = np.zeros(shape[::-1], np.uint32)
    image[covered[..., 1], covered[..., 0]] = rgba[order].view(np.uint32)
    (left, bottom), (across, up) = low.tolist(), (shape * pixel).tolist()
    return Dots(no_shapes(), {"image": [image], "x": [left], "y": [bottom], "dw": [across], "dh": [up]})


def no_shapes() -> dict[str, Any]:
    return {name: [] for name in ("x", "y", "colour", "size")}

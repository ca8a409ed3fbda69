"""The classes' colours, which the page, the plots and the maps share."""

import colorsys

# No grey, which is for rows that no label reaches.
PALETTE = ("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1",
           "#76c7c2", "#edc948", "#ff9da7", "#9c755f", "#28326b")  # fmt: skip
SHADES = ((0.65, 0.85), (0.75, 0.55), (0.35, 0.9))  # saturation and value
GOLDEN_RATIO = (1 + 5**0.5) / 2


def class_colour(place: int) -> str:
    """Return the colour of the class at `place`, counted from 0, however many classes follow it."""
    if place < len(PALETTE):
        return PALETTE[place]
    shares = colorsys.hsv_to_rgb((0.6 + place / GOLDEN_RATIO) % 1, *SHADES[place % len(SHADES)])
    return "#" + bytes(round(255 * share) for share in shares).hex()

"""What all the plots share: colours, axes, and the treatment of the user's own text."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_rgba_array

from ecb_dask.kernels.arrays import Array

INK, MUTED, FAINT, ACCENT, ALERT = "#1f2937", "#6b7280", "#d1d5db", "#2563a8", "#c2410c"
# No grey, which is for rows that no label reaches.
PALETTE = ("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1",
           "#76c7c2", "#edc948", "#ff9da7", "#9c755f", "#28326b")  # fmt: skip
MAX_NAME_LENGTH = 27
GOLDEN_RATIO = (1 + 5**0.5) / 2


def class_colours(n_classes: int) -> Array:
    """One RGB colour a class, the same in every plot."""
    if n_classes <= len(PALETTE):
        return to_rgba_array(PALETTE[:n_classes])[:, :3]
    codes = np.arange(n_classes)
    shades = np.array([[0.65, 0.85], [0.75, 0.55], [0.35, 0.9]])[codes % 3]
    return hsv_to_rgb(np.column_stack([(0.6 + codes / GOLDEN_RATIO) % 1, shades]))


def plain_names(values: Iterable[Any], longest: int = MAX_NAME_LENGTH) -> list[str]:
    """On one short line, and with `$` escaped, between two of which matplotlib would read a formula."""
    lines = (" ".join("".join(c if c.isprintable() else " " for c in str(v)).split()) for v in values)
    half = longest // 2  # Long names tend to differ at their ends.
    short = (line if len(line) <= longest else f"{line[:half]}…{line[-half:]}" for line in lines)
    return [line.replace("$", r"\$") for line in short]


def prepared(ax: Axes | None, spines: tuple[str, ...] = ("left", "bottom")) -> Axes:
    """`ax`, or the axes of a new figure, with only the named sides drawn."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    for side, spine in ax.spines.items():
        spine.set(visible=side in spines, color=FAINT)
    ax.tick_params(color=FAINT, labelcolor=INK)
    return ax

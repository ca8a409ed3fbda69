"""What all the plots share: colours, axes, and the treatment of the user's own text."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from ecb_dask.kernels.arrays import Array
from ecb_dask.models.colours import class_colour

INK, MUTED, FAINT, ACCENT, ALERT = "#1f2937", "#6b7280", "#d1d5db", "#2563a8", "#c2410c"
MAX_NAME_LENGTH = 27


def class_colours(n_classes: int, palette: Sequence[str] | None = None) -> Array:
    """One RGB colour a class: those `palette` for a run's classes, or else the usual ones."""
    return to_rgba_array(palette or [class_colour(place) for place in range(n_classes)])[:, :3]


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

"""Turns classes, numbers or a column's cells into colours, with a legend that explains them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, to_hex, to_rgba_array

from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.maps.answers import Answers
from ecb_dask.models.colours import class_colour

OF_THE_MODEL = {"class": "Class", "doubt": "Doubt", "novelty": "Novelty"}
GREY = "#cbd5e1"
SCALE = ListedColormap(colormaps["magma"](np.linspace(0.92, 0.1, 256)))  # from pale to dark, but not white
MAX_CATEGORIES = 40  # the commonest get a colour, and the others are grey
MAX_LISTED = 12  # in a legend
FEW_NUMBERS = 20  # a column with no more whole numbers than this names categories, such as clusters
NAME_LENGTH = 28


@dataclass(frozen=True, eq=False)
class Colouring:
    """`rgba` has four bytes for each row, and alpha 0 where nothing is known. `legend` is safe HTML."""

    rgba: Array
    legend: str = ""
    names: Sequence[str] = ()  # of the categories, if it shows any
    codes: Array = field(default_factory=lambda: np.empty(0, np.int64))  # places in `names`, or -1


def of_answers(answers: Answers, shown: str, colours: Mapping[str, str]) -> Colouring:
    """Colour by `shown`, a key of `OF_THE_MODEL`. Classes get no legend, since the page lists them."""
    if shown == "class":
        rgba = as_bytes([colours.get(name, GREY) for name in answers.names])[answers.codes]
        return Colouring(rgba, "", answers.names, answers.codes)
    if shown == "novelty":
        return graded(answers.novelty, 0, 1, "like the labelled rows", "unlike them")
    return graded(answers.doubt, 0, 1 - 1 / max(len(answers.names), 2), "sure", "unsure")


def of_cells(cells: Array) -> Colouring:
    """Colour by a column, as numbers or as categories. Its empty cells are masked."""
    values = pd.Series(np.ma.getdata(cells)).mask(np.ma.getmaskarray(cells))
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    is_numeric = numbers.count() == values.count() > 0
    if is_numeric and (numbers.nunique() > FEW_NUMBERS or (numbers.dropna() % 1).any()):
        return of_numbers(numbers.to_numpy())
    commonest = values.value_counts().index[:MAX_CATEGORIES]
    names, colours = list(map(as_text, commonest)), [class_colour(i) for i in range(len(commonest))]
    entries = [
        f'<span class="entry"><i style="background:{colour}"></i>{escape(shortened(name))}</span>'
        for name, colour in zip(names[:MAX_LISTED], colours, strict=False)
    ]
    if (n_more := values.nunique() - len(entries)) > 0:
        entries.append(f'<span class="entry">and {n_more:,} more</span>')
    codes = commonest.get_indexer(values)
    return Colouring(as_bytes(colours)[codes], " ".join(entries), names, codes)


def of_numbers(values: Array) -> Colouring:
    """Colour on a scale that leaves out extreme values. A rare gene's is set by the cells that have it."""
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low = np.percentile(known, 1, method="lower")
    high = np.percentile(known[known > low], 99) if known.max() > low else low
    return graded(values, low, high, f"{low:.3g}", f"{high:.3g}")


def graded(values: Array, low: float, high: float, low_text: str, high_text: str) -> Colouring:
    if not np.isfinite(values).any():
        return Colouring(np.zeros((len(values), 4), np.uint8), "No values are known.")
    rgba = SCALE((values - low) / (high - low or 1), bytes=True)
    stops = ",".join(to_hex(SCALE(share)) for share in np.linspace(0, 1, 6))
    bar = f'<i class="scale" style="background:linear-gradient(to right,{stops})"></i>'
    return Colouring(rgba, f'<span class="entry">{low_text} {bar} {high_text}</span>')


def as_bytes(colours: Sequence[str]) -> Array:
    """Give red, green, blue and alpha for each colour, and then a clear one, which a code of -1 picks."""
    return np.round(255 * to_rgba_array([*colours, "#00000000"])).astype(np.uint8)


def shortened(name: str) -> str:
    return name if len(name) <= NAME_LENGTH else f"{name[: NAME_LENGTH - 1]}…"

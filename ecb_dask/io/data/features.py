"""Decides which of a table's columns can be features, for Python and the command alike."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.data.encoding import FEW_CATEGORIES, ColumnEncoding
from ecb_dask.io.data.notation import NOTATIONS, PLAINLY
from ecb_dask.io.values import some, warn
from ecb_dask.kernels.arrays import Array

RESERVED = ("id", "row", "label", "group")  # a label table's columns, which are features only on request
FIGURE = re.compile(rf"(?:{'|'.join(NOTATIONS.values())})(?: ?[a-z°µ/²]+| \w+)?")  # perhaps with a unit
FEW_CODES = 8  # fewer whole numbers beside a word, as in 2, 3, 4 and "more", are categories
COUNTED_ROWS = 2**20  # the most that are read to find out whether a column only counts them
PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class FreeText(InputError):
    """Raised for a column whose text is too varied to make categories."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


def without_counters(names: list[str], read: Callable[[list[str]], Iterable[pd.DataFrame]]) -> list[str]:
    """Leave out the columns that only number the rows, in any order, and warn of them.

    Such a column has many whole numbers that all differ, most of which follow another by 1.
    `read(names)` gives those columns, in pieces.
    """
    head = next((frame for frame in read(names) if len(frame) > 1), pd.DataFrame())
    head = head.select_dtypes("number", exclude=["timedelta", "complex"])
    seen = {name: np.empty(0) for name in head if _may_count(_as_floats(head[name]))}
    for frame in read(list(seen)) if seen else ():
        seen = {name: np.append(values, _as_floats(frame[name])) for name, values in seen.items()}
        seen = {name: values for name, values in seen.items() if _may_count(values)}
        if not seen or len(next(iter(seen.values()))) >= COUNTED_ROWS:
            break
    counters = [
        name
        for name, values in seen.items()
        if len(values) > FEW_CATEGORIES and np.mean(np.diff(np.sort(values)) == 1) > 0.5
    ]
    if not counters or len(counters) == len(names):
        return names
    warn(f"{some(counters)} only counts the rows, so it is a feature only in --features, or in an array.")
    return [name for name in names if name not in counters]


def _as_floats(cells: pd.Series) -> Array:
    return pd.to_numeric(cells, "coerce").to_numpy("f8", na_value=np.nan)


def _may_count(values: Array) -> bool:
    """Tell whether the values are whole numbers that all differ, and lie close enough to be a count."""
    are_near = (
        np.isfinite(values).all() and len(values) and np.ptp(values) < 4 * max(len(values), COUNTED_ROWS)
    )
    return bool(are_near and (values % 1 == 0).all() and len(pd.unique(values)) == len(values))


def check_text(column: ColumnEncoding, n_rows: int, leave_out: str, insist: str | None) -> None:
    """Refuse text that makes no categories. `insist` says how to ask for them, unless that was done."""
    name, texts = column.name, column.categories or ()
    odd = [text for text in texts if not PLAIN_NUMBER.fullmatch(text)]
    is_varied = len(texts) > FEW_CATEGORIES
    if is_varied and len(texts) > n_rows / 5 and sum(text.count(" ") for text in texts) >= 3 * len(texts):
        raise FreeText(f"Column {name!r} holds sentences; embed them, or {leave_out}.", name)
    if is_varied and len(texts) == n_rows:
        raise FreeText(
            f"Column {name!r} has other text on every row, as {some(texts, 2)}; {leave_out}.", name
        )
    plain = set(texts) - set(odd)
    are_amounts = is_varied or len(plain) >= FEW_CODES or "." in "".join(plain)
    if (
        insist
        and odd
        and are_amounts
        and sum(bool(FIGURE.fullmatch(text)) for text in texts) > len(texts) / 2
    ):
        raise InputError(
            f"Column {name!r} holds amounts or dates, but also {some(odd, 3)}; {PLAINLY}, "
            f"or if they are categories, {insist}."
        )

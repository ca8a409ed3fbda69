"""Which of a table's columns are fit to be features. Python and the command both go by this."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.data.encoding import FEW_CATEGORIES, ColumnEncoding
from ecb_dask.io.data.notation import NOTATIONS, PLAINLY
from ecb_dask.io.values import some, warn

RESERVED = ("id", "row", "label", "group")  # a label table's columns, which are features only on request
FIGURE = re.compile(rf"(?:{'|'.join(NOTATIONS.values())})(?: ?[a-z°µ/²]+| \w+)?")  # perhaps with a unit
FEW_CODES = 8  # fewer whole numbers beside a word, as in 2, 3, 4 and "more", are categories
PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class FreeText(InputError):
    """A column whose text makes no categories."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


def without_counters(names: list[str], read: Callable[[list[str]], Iterable[pd.DataFrame]]) -> list[str]:
    """The columns but those that only count the rows. `read(names)` gives those columns, in pieces."""
    head = next((frame for frame in read(names) if len(frame) > 1), pd.DataFrame())
    head = head.iloc[:100].select_dtypes("number", exclude=["timedelta", "complex"])
    steps = np.diff(head.to_numpy("f8", na_value=np.nan), axis=0)
    suspects = head.columns[(steps >= 1).all(axis=0) | (steps <= -1).all(axis=0)]
    counters = [own for own in suspects if _counts_rows(part[own] for part in read([own]))]
    if not counters or len(counters) == len(names):
        return names
    warn(f"{some(counters)} only counts the rows, so it is a feature only in --features, or in an array.")
    return [name for name in names if name not in counters]


def _counts_rows(parts: Iterable[pd.Series]) -> bool:
    """Whether they are many whole numbers that only rise or only fall, mostly by 1."""
    last, steps = np.empty(0), Counter[float]()
    for cells in parts:
        values = np.append(last, pd.to_numeric(cells, "coerce").to_numpy("f8", na_value=np.nan))
        last, steps = values[-1:], steps + Counter(np.diff(values).tolist())
        if (values % 1 != 0).any() or len(steps) > 100 or min(steps, default=1) * max(steps, default=1) <= 0:
            return False
    return steps.total() >= FEW_CATEGORIES and steps[1] + steps[-1] > steps.total() / 2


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
    if insist and odd and are_amounts and sum(bool(FIGURE.fullmatch(own)) for own in texts) > len(texts) / 2:
        raise InputError(
            f"Column {name!r} holds amounts or dates, but also {some(odd, 3)}; {PLAINLY}, "
            f"or if they are categories, {insist}."
        )

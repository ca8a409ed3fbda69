"""Labels, categories and ids as text, so that 7, 7.0 and "7" can be found to be the same."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def folded(value: Any) -> str:
    """Without the differences that a reader overlooks: letter case, spaces, and how an accent is encoded."""
    return " ".join(unicodedata.normalize("NFKC", as_text(value)).casefold().split())


def some(values: Sequence[Any], most: int = 5) -> str:
    """The first few, for a message."""
    shown = [repr(value.item() if isinstance(value, np.generic) else value) for value in values[:most]]
    return ", ".join(shown) + (", ..." if len(values) > most else "")

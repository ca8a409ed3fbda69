"""Recognise users' values, and show them in messages."""

import math
import sys
import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from ecb_dask.errors import InputWarning
from ecb_dask.kernels.arrays import Array


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def as_text(value: Any) -> str:
    """The same for 7, 7.0 and "7"."""
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return text if "".join(text.split()).isprintable() else value.hex()
    if isinstance(value, float | np.floating | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return str(value)


def folded(value: Any) -> str:
    """Without the differences that a reader overlooks: letter case, spaces, and how an accent is encoded."""
    return " ".join(unicodedata.normalize("NFKC", as_text(value)).casefold().split())


def spelling_key(value: Any) -> str:
    """The same for all spellings of a category or class: also without spaces, and a full stop at the end."""
    text = "".join(filter(str.isprintable, folded(value))).replace(" ", "")
    return text.rstrip(".") or text


def is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing an optional library: if it is not loaded, the value is not its."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def some(values: Sequence[Any] | Array, most: int = 5) -> str:
    """The first few, for a message."""
    shown = [repr(value.item() if isinstance(value, np.generic) else value) for value in values[:most]]
    return ", ".join(shown) + (", ..." if len(values) > most else "")

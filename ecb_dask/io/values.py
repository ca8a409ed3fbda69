"""Recognises users' values, and shows them in messages."""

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
    """Warn the user of something in the input."""
    warnings.warn(message, InputWarning, stacklevel=3)


def as_text(value: Any) -> str:
    """Return a value as text, which is the same for 7, 7.0 and "7"."""
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return text if "".join(text.split()).isprintable() else value.hex()
    if isinstance(value, float | np.floating | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    return str(value)


def folded(value: Any) -> str:
    """Return text without the differences that a reader overlooks: case, spacing, and accents' encoding."""
    return " ".join(unicodedata.normalize("NFKC", as_text(value)).casefold().split())


def spelling_key(value: Any) -> str:
    """Return a key that all spellings of a class or category share.

    Besides what `folded` ignores, it ignores all spaces, and a full stop at the end.
    """
    text = "".join(filter(str.isprintable, folded(value))).replace(" ", "")
    return text.rstrip(".") or text


def is_instance(value: Any, module: str, name: str) -> bool:
    """Test for an optional library's class without importing it. If it is not loaded, the answer is no."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def some(values: Sequence[Any] | Array, most: int = 5) -> str:
    """List the first few values, for a message."""
    shown = [repr(value.item() if isinstance(value, np.generic) else value) for value in values[:most]]
    return ", ".join(shown) + (", ..." if len(values) > most else "")

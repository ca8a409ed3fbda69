"""From a block's probabilities to the user's own classes."""

import warnings
from numbers import Real
from typing import Any

import numpy as np

from ecb_dask.errors import InputWarning
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.prediction import Prediction, best_codes


def codes_at(prediction: Prediction, places: Array) -> Array:
    return best_codes(prediction.proba[places])


def with_marker(classes: Array, marker: Any) -> Array:
    """The classes and then the marker, in a type that changes neither."""
    numbers = classes.dtype.kind in "iuf" and isinstance(marker, Real)
    strings = classes.dtype.kind == "U" and isinstance(marker, str)
    if numbers or strings:
        return np.append(classes, marker)
    return np.array([*classes.tolist(), marker], object)


def name_classes(proba: Array, classes: Array, marker: Any) -> Array:
    codes = best_codes(proba)
    return (with_marker(classes, marker) if (codes < 0).any() else classes)[codes]


def warn_if_novel(n_novel: int, n_rows: int) -> None:
    if n_novel > n_rows / 2:
        warnings.warn(
            f"Most rows are novel ({n_novel:,} of {n_rows:,}), far from anything that a label reaches; "
            "check that they have the units, scale and basis of the fitted data, or label some of them.",
            InputWarning,
            stacklevel=2,
        )

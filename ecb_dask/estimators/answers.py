"""From a block's probabilities to the user's own classes."""

from numbers import Real
from typing import Any

import numpy as np

from ecb_dask.blocks import Rows
from ecb_dask.io.values import is_instance
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.prediction import Prediction, best_codes


def codes_at(prediction: Prediction, places: Array) -> Array:
    return best_codes(prediction.proba[places])


def with_marker(classes: Array, marker: Any) -> Array:
    """The classes and then the marker, in a type that changes neither."""
    numbers = classes.dtype.kind in "iuf" and isinstance(marker, Real)
    strings = classes.dtype.kind == "U" and isinstance(marker, str)
    if numbers and isinstance(marker, int):
        marker = np.min_scalar_type(marker).type(marker)
    if numbers or strings:
        return np.append(classes, marker)
    return np.array([*classes.tolist(), marker], object)


def name_classes(proba: Array, classes: Array, marker: Any) -> Array:
    codes = best_codes(proba)
    return (with_marker(classes, marker) if (codes < 0).any() else classes)[codes]


def beside(X: Any, rows: Rows, result: Any) -> Any:
    """A lazy result for a Dask DataFrame has a chunk for each partition, so that it can be made a column."""
    if not is_instance(X, "dask.dataframe", "DataFrame") or rows.chunk_bounds is None:
        return result
    return result.rechunk({0: tuple(np.diff(rows.chunk_bounds).tolist())})

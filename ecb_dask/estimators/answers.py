"""From a block's probabilities to the user's own classes."""

import warnings
from numbers import Real
from typing import Any

import numpy as np

from ecb_dask.errors import InputWarning
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import Prediction, Predictor


def predict_block(block: Matrix, first_row: int, model: Predictor) -> Prediction:
    return model.predict(block, first_row)


def transduce_block(block: Matrix, first_row: int, model: Predictor, labels: Labels) -> Array:
    """The model's probabilities, but certainty of the given label on a row that has one."""
    proba = np.array(model.predict(block, first_row).proba)
    own = slice(*np.searchsorted(labels.rows, [first_row, first_row + len(proba)]))
    proba[labels.rows[own] - first_row] = labels.codes[own, None] == np.arange(labels.n_classes)
    return proba


def best_codes(proba: Array) -> Array:
    """-1 for a row with no answer."""
    return np.where(np.isnan(proba[:, 0]), -1, proba.argmax(axis=1))


def codes_at(block: Matrix, first_row: int, model: Predictor, rows: Array) -> Array:
    return best_codes(model.predict(block, first_row).proba[rows - first_row])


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

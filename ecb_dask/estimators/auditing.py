"""Audits in Python: the same draw and the same figures as `ecb suggest --audit`, `evaluate` and `export`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor, Lazy, share, task
from ecb_dask.errors import InputError
from ecb_dask.io.data.grid import Grid, spatial_dims
from ecb_dask.io.data.in_python import row_values
from ecb_dask.io.labels.classes import given_labels
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import best_codes
from ecb_dask.review.audit import tags
from ecb_dask.review.audit.area import pixel_hectares
from ecb_dask.review.audit.audits import Truth
from ecb_dask.review.audit.population import Answers, Result


def result_of(proba: Sequence[Lazy], bounds: Array, labels: Labels, executor: Executor) -> Result:
    """Return the answers that each block's probabilities give, in the form that audits take."""
    fitted, starts = share(labels.rows), bounds[:-1].tolist()
    parts = [task("answers", _answers, *block, fitted) for block in zip(proba, starts, strict=True)]
    return Result(parts, bounds, labels, executor)


def read_truth(truth: Any, X: Any, n_rows: int, unlabelled: Any) -> Truth:
    """Read true labels from a table with `row` and `label`, or from a vector like `y`."""
    if not isinstance(truth, pd.DataFrame):
        rows, labels = given_labels(row_values(truth, X, "truth"), n_rows, unlabelled)
        return Truth.of("the truth", rows, labels, None, unlabelled)
    if not {"row", "label"} <= set(truth.columns):
        raise InputError("The table needs the columns `row` and `label`, as `audit` gives them.")
    numbers = pd.to_numeric(truth["row"], errors="coerce")
    if not (numbers.between(0, n_rows - 1) & (numbers % 1 == 0)).all() or numbers.duplicated().any():
        raise InputError(f"The table's `row` must hold whole numbers from 0 to {n_rows - 1}, each once.")
    design = truth[tags.COLUMN].to_numpy(object) if tags.COLUMN in truth else None
    return Truth.of(
        "the table", numbers.to_numpy(np.int64), truth["label"].to_numpy(object), design, unlabelled
    )


def hectares_of(X: Any) -> float | None:
    """Return the area of one pixel if X is a map, or else None."""
    if "spatial_ref" not in getattr(X, "coords", ()) or not (dims := spatial_dims(tuple(X.dims))):
        return None
    return pixel_hectares(Grid(dims, (X.sizes[dims[0]], X.sizes[dims[1]]), X.coords.to_dataset()))


def _answers(proba: Array, first_row: int, fitted: Array) -> Answers:
    return Answers.of(first_row, best_codes(proba), proba.max(axis=1), fitted)

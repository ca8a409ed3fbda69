"""Audits in Python: the same draw and the same figures as `ecb suggest --audit`, `evaluate` and `export`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.errors import InputError
from ecb_dask.inference.finish import predict_blocks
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


def result_of(estimator: Any, rows: Rows, labels: Labels, executor: Executor) -> Result:
    """Return the answers that the user has for these rows: the fit's if it keeps them, or `predict`'s."""
    blocks = zip(_probabilities(estimator, rows), rows.bounds.tolist(), strict=False)
    given = share(labels.rows)
    parts = [task("answers", _answers, *block, given) for block in blocks]
    # With no cluster to hold them, answers that may not fit in memory are made again for each pass.
    kept = executor.persist(parts) if rows.in_memory or executor.client else parts
    return Result(kept, rows.bounds, labels, executor)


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


def _probabilities(estimator: Any, rows: Rows) -> list[Lazy]:
    proba = None if rows.new else getattr(estimator, "label_distributions_", None)
    if proba is None:
        predictions = predict_blocks(replace(rows, new=rows.new or rows.grid is None), estimator.model_)
        return [task("proba", getattr, part, "proba") for part in predictions]
    if isinstance(proba, np.ndarray):
        return [share(part) for part in np.split(proba, rows.bounds[1:-1])]
    return list(proba.rechunk((tuple(np.diff(rows.bounds)), -1)).to_delayed(optimize_graph=False)[:, 0])


def _answers(proba: Array, first_row: int, fitted: Array) -> Answers:
    return Answers.of(first_row, best_codes(proba), proba.max(axis=1), fitted)

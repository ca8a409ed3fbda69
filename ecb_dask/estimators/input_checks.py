"""Checks for input that would fit without an error, but not as its owner expects."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.algorithms.embedding.sample import missing_setting
from ecb_dask.blocks import Executor, Rows, task
from ecb_dask.errors import InputError
from ecb_dask.io.data.in_python import row_values
from ecb_dask.io.values import is_instance, some, warn
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.cells import missing_cells
from ecb_dask.kernels.kinds import Span
from ecb_dask.models.coverage import check_classes_remain
from ecb_dask.models.labels import Labels
from ecb_dask.models.space import Scaling

KEPT_VALUES = 2**24
COMPONENTS = range(3, 513)  # how many columns an embedding such as a PCA has


def can_keep(rows: Rows, labels: Labels) -> bool:
    """Tell whether the labelled rows are few enough to be held as one matrix throughout a fit."""
    return 0 < len(labels.rows) * rows.n_features <= KEPT_VALUES


def inspect_labelled(rows: Rows, labels: Labels, missing: str, executor: Executor) -> Array | None:
    """Warn of labels that `missing="skip"` leaves unused, and return one row if X may be an embedding.

    By that row, `check_basis` later tells the fitted data from new data that has other axes.
    """
    skip = missing_setting(missing, rows) == "skip"
    is_embedding = not rows.sparse and rows.grid is None and rows.n_features in COMPONENTS
    if not (len(labels.rows) and (skip or is_embedding)):
        return None
    pieces = [labels.rows if skip or can_keep(rows, labels) else labels.rows[:1]]
    if skip and not can_keep(rows, labels):
        pieces = np.split(labels.rows, np.searchsorted(labels.rows, rows.bounds[1:-1]))
    parts = [rows.take("labelled-rows", piece) for piece in pieces if len(piece)]
    found = executor.compute([task("labelled-rows", _inspect, part, is_embedding) for part in parts])
    if skip:
        skipped = np.concatenate([incomplete for incomplete, _ in found])
        check_classes_remain(labels, ~skipped)
        if skipped.any():
            cause = "their rows have missing cells" if rows.grid is None else "they lie on no-data"
            warn(f"{skipped.sum():,} of the {len(skipped):,} labels are not used, as {cause}.")
    return found[0][1]


def report_missing(scaling: Scaling, rows: Rows) -> None:
    """Say what the default made of missing cells and of rows that hold only a placeholder."""
    if (coverage := scaling.coverage) is None:
        return
    if coverage.placeholder is not None:
        warn(
            f"Rows that hold nothing but {coverage.placeholder:g} are taken for missing, and get no answer; "
            'set missing="impute" if they are data.'
        )
    if scaling.missing == "auto" and coverage.n_missing.any():
        names, counts, start = [], [], 0
        for kind, width in rows.kinds or [Span("number", 1)] * rows.n_features:
            if count := coverage.n_missing[start : start + width].max(initial=0):
                name = rows.feature_names[start] if rows.feature_names else start
                names.append(name if kind == "number" else re.split(r"[=\[]", str(name))[0])
                counts.append(count)
            start += width
        warn(
            f"Missing cells: {sum(counts):,}, in the columns {some(names)}. They are filled with their "
            "column's mean, and a row that is mostly missing gets no answer."
        )


def check_order(values: Any, X: Any, name: str) -> None:
    """Refuse values that have X's index in another order, since they are taken by position."""
    index = X.obs_names if is_instance(X, "anndata", "AnnData") else getattr(X, "index", None)
    if not (isinstance(values, pd.Series | pd.DataFrame) and isinstance(index, pd.Index)):
        return
    other = values.index
    if (
        len(other) != len(index)
        or other.equals(index)
        or not (other.isin(index).all() and index.isin(other).all())
    ):
        return
    raise InputError(
        f"{name} has X's index in another order; give {name}.loc[X.index] to match rows by index, "
        f"or {name}.to_numpy() to match them by position."
    )


def aligned(values: Any, X: Any, name: str) -> Any:
    """Return the argument `name`, which has a value for each row of X, as a vector in X's order."""
    check_order(values, X, name)
    return row_values(values, X, name)


def _inspect(labelled: Matrix, is_embedding: bool) -> tuple[Array, Array | None]:
    """Tell which rows have a missing cell, and return a whole row with a negative number, if any."""
    incomplete = np.isin(np.arange(labelled.shape[0]), missing_cells(labelled)[0])
    signed = np.flatnonzero((labelled < 0).any(axis=1) & ~incomplete) if is_embedding else np.empty(0, int)
    return incomplete, labelled[signed[0]].astype(np.float64) if len(signed) else None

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
from ecb_dask.kernels.kinds import Span
from ecb_dask.models.coverage import check_classes_remain, has_enough
from ecb_dask.models.labels import Labels
from ecb_dask.models.space import Scaling


def check_labelled_rows(rows: Rows, labels: Labels, missing: str, executor: Executor) -> None:
    """Warn of labels that `missing="skip"` leaves unused, and refuse a class that has no others."""
    if missing_setting(missing, rows) != "skip" or not len(labels.rows):
        return
    pieces = np.split(labels.rows, np.searchsorted(labels.rows, rows.bounds[1:-1]))
    parts = [rows.take("labelled-rows", piece) for piece in pieces if len(piece)]
    used = np.concatenate(executor.compute([task("check", has_enough, part, "skip", None) for part in parts]))
    check_classes_remain(labels, used)
    if not used.all():
        cause = "their rows have missing cells" if rows.grid is None else "they lie on no-data"
        warn(f"{np.sum(~used):,} of the {len(used):,} labels are not used, as {cause}.")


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
    if (
        len(values) == len(index)
        and not values.index.equals(index)
        and index.symmetric_difference(values.index, sort=False).empty
    ):
        raise InputError(
            f"{name} has X's index in another order; give {name}.loc[X.index] to match rows by index, "
            f"or {name}.to_numpy() to match them by position."
        )


def aligned(values: Any, X: Any, name: str) -> Any:
    """Return the argument `name`, which has a value for each row of X, as a vector in X's order."""
    check_order(values, X, name)
    return values if np.isscalar(values) else row_values(values, X, name)

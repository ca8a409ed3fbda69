"""Brings new rows into the form that a model was fitted on, or refuses them, for Python and the commands."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Executor, Lazy, Rows, task, tree_reduce
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.estimators.batches import place_batches
from ecb_dask.io.data.encoding import AbsentColumns, Encoding
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.values import warn
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.weak import core_of

Opened = TypeVar("Opened", Rows, Dataset)

LEAST_COLUMNS = 3  # fewer may all be centred by chance
# A sample's mean is about one standard error from its population's, and by chance hardly ever this near.
CENTRED = 0.002


def with_fitted_columns(estimator: Any, read: Callable[[Encoding | None], Opened], name: str) -> Opened:
    """Open data with the fitted columns, by calling `read(encoding)`. Messages call the data `name`."""
    like = estimator.encoding_
    try:
        found = read(like)
    except AbsentColumns as absent:
        if getattr(estimator, "missing", None) != "impute":
            raise
        return _with_absent_columns(estimator, read, absent)
    rows = found if isinstance(found, Rows) else found.rows
    expected = estimator.n_features_in_ if like is None else len(like.feature_names)
    if rows.n_features != expected:
        raise InputError(
            f"{name} has {rows.n_features} features, but {type(estimator).__name__} is expecting {expected} "
            "features as input; give the columns that it was fitted on."
        )
    if like is not None and rows.feature_names is None:
        warn(f"{name} does not have valid feature names, so its columns are taken in the fitted order.")
    return found


def as_fitted(estimator: Any, rows: Rows, executor: Executor, by_pixel: bool = False) -> Rows:
    """Mark rows that have the fitted columns as new, and shift them by their batches."""
    has_surroundings = getattr(core_of(estimator.model_), "surroundings", None) is not None
    if has_surroundings and estimator.spatial and rows.grid is None and not by_pixel:
        raise InputError(
            "The model answers a pixel by its surroundings, which a matrix or a table lacks; give an image. "
            "For weaker answers from each pixel alone, set spatial=False."
        )
    return place_batches(estimator, replace(rows, new=True), executor)


def check_basis(estimator: Any, rows: Rows) -> list[Lazy]:
    """Return tasks that refuse new data which has had a PCA or a scaling of its own.

    Such data is centred exactly, and data that was projected on the fitted data's axes is not.
    """
    row = getattr(estimator, "known_row_", None)
    if row is None or rows.sparse or rows.n_rows == 1:
        return []
    return [task("check", _refuse_if_centred, tree_reduce("check", sum, rows.map("check", _moments, row)))]


def after_warnings(result: Any, messages: list[str | None]) -> Any:
    """Give the first warning, which from a cluster's worker reaches the client, and pass the result on."""
    if message := next(filter(None, messages), None):
        sys.modules.get("distributed", warnings).warn(message, InputWarning)
    return result


def _moments(block: Array, _: int, row: Array) -> Array:
    values = np.where(np.isfinite(block), block, 0).astype(np.float64)
    n_known = (np.abs(values - row).max(axis=1) <= 1e-3 * np.abs(row).max()).sum()
    return np.stack([values.sum(axis=0), np.einsum("ij,ij->j", values, values), np.full(len(row), n_known)])


def _refuse_if_centred(moments: Array) -> None:
    sums, squares, n_known = moments
    varying = squares > 0
    standard_errors = np.abs(sums[varying]) / np.sqrt(squares[varying])
    if not n_known.any() and varying.sum() >= LEAST_COLUMNS and standard_errors.max() < CENTRED:
        raise InputError(
            "Every column of the new data has a mean of 0, as after a PCA or a scaling of its own, so its "
            "axes are not the fitted ones; use the fitted data's transform, or fit on both together."
        )


def _with_absent_columns(estimator: Any, read: Callable[[Encoding], Opened], absent: AbsentColumns) -> Opened:
    """Read absent columns as missing cells, unless they are most of the columns or of the variance."""
    like, fact = estimator.encoding_, str(absent).rpartition("; ")[0]
    is_present = _are_present(like, absent.names)
    present = np.repeat(is_present, [span.width for span in like.kinds])
    usual = getattr(getattr(estimator.model_, "novelty", None), "usual", None)
    if np.mean(is_present) < 0.5 or (usual and np.average(present, weights=usual.variances + 1e-30) < 0.5):
        raise InputError(f"{fact}, which is too much to fill in; add them, or fit again without them.")
    found = read(Encoding(tuple(compress(like.columns, is_present))))
    warn(f"{fact}; they are filled as missing cells are.")
    if isinstance(found, Rows):
        return _widened(found, like, present)
    return replace(found, rows=_widened(found.rows, like, present), encoding=like)


def _are_present(like: Encoding, absent: set[str]) -> list[bool]:
    """Tell which fitted columns the data has. `absent` names a table's columns, or a matrix's features."""
    return [absent.isdisjoint([column.name, *column.feature_names]) for column in like.columns]


def _widened(rows: Rows, like: Encoding, present: Array) -> Rows:
    if rows.chunks and rows.chunk_bounds is not None:  # A Dask DataFrame keeps its partitions.
        parts, bounds = [task("read", _widen, chunk, 0, present) for chunk in rows.chunks], rows.chunk_bounds
    else:
        parts, bounds = rows.map("read", _widen, present), rows.bounds
    kept = {name: getattr(rows, name) for name in ("sparse", "in_memory", "fingerprint", "grid")}
    return Rows.from_chunks(
        parts, bounds, len(present), feature_names=like.feature_names, kinds=like.kinds, **kept
    )


def _widen(block: Matrix, _: int, present: Array) -> Matrix:
    gaps = np.full((block.shape[0], np.count_nonzero(~present)), np.nan, np.float32)
    joined = sp.hstack([block, sp.csr_array(gaps)], "csr") if sp.issparse(block) else np.hstack([block, gaps])
    return joined[:, np.argsort(np.argsort(~present, kind="stable"))]

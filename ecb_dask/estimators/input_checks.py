"""Input that fits and predicts without an error, but not as its owner expects."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor, Rows, tree_reduce
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.values import is_instance, some
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.cells import missing_cells
from ecb_dask.models.labels import Labels

COMPONENTS = range(3, 513)  # how many columns an embedding such as a PCA has
# A sample's mean is about one standard error from its population's, and by chance hardly ever this near.
CENTRED = 0.02


def check_order(values: Any, X: Any, name: str) -> None:
    """Values are taken by position, which is in doubt if they have X's index in another order."""
    index = X.obs_names if is_instance(X, "anndata", "AnnData") else getattr(X, "index", None)
    if not (isinstance(values, pd.Series | pd.DataFrame) and isinstance(index, pd.Index)):
        return
    own = values.index
    if len(own) != len(index) or own.equals(index) or not (own.isin(index).all() and index.isin(own).all()):
        return
    message = (
        f"{name} has X's index in another order; give {name}.loc[X.index] to match rows by index, "
        f"or {name}.to_numpy() to match them by position."
    )
    positions = pd.RangeIndex(len(index))
    if not (own.equals(positions) or index.equals(positions)):
        raise InputError(message)
    _warn(f"{message} They are taken by position.")  # one of the two may just have been renumbered


def warn_of_skipped_labels(rows: Rows, labels: Labels, executor: Executor) -> None:
    """For `missing="skip"`, under which a row with a missing cell teaches nothing."""
    cuts = np.searchsorted(labels.rows, rows.bounds)
    blocks = np.flatnonzero(np.diff(cuts))
    labelled = [labels.rows[cuts[i] : cuts[i + 1]] for i in blocks]
    skipped = np.concatenate(executor.compute(rows.map("labels", _is_skipped, blocks=blocks, each=labelled)))
    if skipped.any():
        lost = np.delete(labels.classes, labels.codes[~skipped])
        loss = f" That leaves no label of {some(lost)}, so no other row can get it." if len(lost) else ""
        _warn(
            f"{skipped.sum():,} of the {len(skipped):,} labels are not used, as their rows have missing "
            f'cells.{loss} Label other rows, or set missing="impute".'
        )


def known_row(rows: Rows, executor: Executor) -> Array | None:
    """A row by which the fitted data is recognised later, if it may be an embedding."""
    if rows.sparse or rows.grid or rows.n_features not in COMPONENTS:
        return None
    return executor.compute(rows.map("sample", _signed_row, blocks=[0]))[0]


def warn_of_own_basis(estimator: Any, rows: Rows, executor: Executor) -> None:
    """Data that was projected on the fitted data's axes is not centred exactly. Its own PCA is."""
    row = getattr(estimator, "known_row_", None)
    if row is None or rows.sparse:
        return
    total = tree_reduce("check", sum, rows.map("check", _moments, row))
    sums, squares, n_known = executor.compute([total])[0]
    varying = squares > 0
    standard_errors = np.abs(sums[varying]) / np.sqrt(squares[varying])
    if not n_known.any() and varying.sum() >= COMPONENTS.start and standard_errors.max() < CENTRED:
        _warn(
            "Every column of the new data has a mean of 0, as after a PCA or a scaling of its own, so its "
            "axes may not be the fitted ones and its labels may be wrong; use the fitted data's transform."
        )


def _is_skipped(block: Matrix, first_row: int, labelled: Array) -> Array:
    return np.isin(np.arange(len(labelled)), missing_cells(block[labelled - first_row])[0])


def _signed_row(block: Array, _: int) -> Array | None:
    """Counts and intensities are never negative, and need no check."""
    signed = np.flatnonzero((block < 0).any(axis=1) & np.isfinite(block).all(axis=1))
    return block[signed[0]].astype(np.float64) if len(signed) else None


def _moments(block: Array, _: int, row: Array) -> Array:
    values = np.where(np.isfinite(block), block, 0).astype(np.float64)
    n_known = (np.abs(values - row).max(axis=1) <= 1e-3 * np.abs(row).max()).sum()
    return np.stack([values.sum(axis=0), np.einsum("ij,ij->j", values, values), np.full(len(row), n_known)])


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)

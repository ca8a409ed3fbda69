"""Tells the data that a model was fitted on from new rows, without keeping anything as long as the data."""

import zlib
from typing import Any

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Executor, Lazy, Rows, share, task, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, canonical
from ecb_dask.kernels.draws import sample_members
from ecb_dask.models.labels import Labels
from ecb_dask.models.stored import stored

LABELLED_ROWS, FURTHER_ROWS = 8, 200
COMPONENTS = range(3, 513)  # how many columns an embedding such as a PCA has
LEAST_COLUMNS = 3  # fewer may all be centred by chance
# A sample's mean is about one standard error from its population's, and by chance hardly ever this near.
CENTRED = 0.002


@stored("fitted-data")
class FittedData:
    """The number of fitted rows, and a checksum of a few of them."""

    n_rows: int
    rows: Array
    checksum: int  # of those rows

    def differs_from(self, rows: Rows) -> Lazy:
        """Return a task that tells whether the rows are other data."""
        if rows.n_rows != self.n_rows:
            return share(True)
        return task("recognise", _differs, rows.take("recognise", self.rows), self.checksum)


def describe_fitted(rows: Rows, labels: Labels, executor: Executor) -> tuple[FittedData, Array | None]:
    """Read a few labelled rows of one block, or more of data in memory, by which the data is known again.

    If the data may be an embedding, one of those rows is returned too, for `check_basis`.
    """
    first = labels.rows[:LABELLED_ROWS] if len(labels.rows) else np.zeros(1, np.int64)
    chosen = first[first < rows.bounds[np.searchsorted(rows.bounds, first[0], "right")]]
    if rows.in_memory:
        chosen = np.union1d(chosen, sample_members(0, "recognise", rows.n_rows, FURTHER_ROWS)[1])
    [sample] = executor.compute([rows.take("recognise", chosen)])
    fitted = FittedData(rows.n_rows, chosen, _checksum(sample))
    if rows.sparse or rows.grid is not None or rows.n_features not in COMPONENTS:
        return fitted, None
    signed = sample[(sample < 0).any(axis=1) & np.isfinite(sample).all(axis=1)]
    return fitted, next(iter(signed.astype(np.float64)), None)


def check_basis(estimator: Any, rows: Rows) -> list[Lazy]:
    """Return tasks that refuse new data which has had a PCA or a scaling of its own.

    Such data is centred exactly, and data that was projected on the fitted data's axes is not. The fitted
    data may be centred too, and is told by the one row of it that the estimator knows.
    """
    if (row := estimator.known_row_) is None or rows.sparse or rows.n_rows == 1:
        return []
    return [task("check", _refuse_if_centred, tree_reduce("check", sum, rows.map("check", _moments, row)))]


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


def _differs(matrix: Matrix, checksum: int) -> bool:
    return _checksum(matrix) != checksum


def _checksum(matrix: Matrix) -> int:
    """Return a checksum that is the same for any type of matrix that holds the same numbers."""
    with np.errstate(over="ignore"):
        cells = canonical(sp.csr_array(matrix.astype(np.float32)))
    places = cells.indices[cells.data != 0].astype(np.int64)
    return zlib.crc32(np.nan_to_num(cells.data[cells.data != 0]).tobytes() + places.tobytes())

"""Decides which rows have enough cells to get an answer."""

import numpy as np
import scipy.sparse as sp

from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.cells import missing_cells
from ecb_dask.models.labels import Labels
from ecb_dask.models.stored import stored


def missing_cell_error(row: int, column: int | str, missing: str) -> InputError:
    return InputError(
        f"X has {'NaN or ' * (missing == 'error')}infinity, first at row {row}, column {column!r}: "
        'set missing="impute" to fill such cells, or missing="skip" to leave their rows unanswered'
    )


def refused_cell(block: Matrix, missing: str) -> tuple[int, int] | None:
    """Return the row and column of the first cell that the setting `missing` does not allow, or None.

    "auto" allows NaN, but not infinity.
    """
    rows, columns = missing_cells(block)
    if missing == "auto" and len(rows):
        is_infinite = np.isinf(block[rows, columns])
        rows, columns = rows[is_infinite], columns[is_infinite]
    return (int(rows[0]), int(columns[0])) if len(rows) and missing in ("auto", "error") else None


def has_enough(block: Matrix, missing: str, coverage: "Coverage | None") -> Array:
    """Return whether each row has enough cells to get an answer, under this setting of `missing`."""
    rows, columns = missing_cells(block)
    n_missing = np.bincount(rows, minlength=block.shape[0])
    enough = n_missing == 0 if missing == "skip" else n_missing < block.shape[1]
    if coverage is not None and missing == "auto":
        enough &= np.bincount(rows, coverage.weights[columns], len(enough)) <= coverage.most_missing
    if coverage is not None and coverage.placeholder is not None:
        enough &= cells_equal(block[:, coverage.amounts], coverage.placeholder) < len(coverage.amounts)
    return enough


def check_classes_remain(labels: Labels, answered: Array) -> None:
    """Refuse a class whose labels are all unusable, since its rows would silently go to other classes."""
    if len(lost := np.setdiff1d(labels.codes, labels.codes[answered])):
        name = labels.classes.tolist()[lost[0]]
        raise InputError(
            f"Every label of {name!r} is on no-data or on a row with too few cells; "
            'label other rows of that class, mark it as `unlabelled`, or set missing="impute".'
        )


def cells_equal(block: Matrix, value: float) -> Array:
    """Count the cells of each row that hold the value."""
    if sp.issparse(block) and value == 0:
        return block.shape[1] - (block != 0).sum(axis=1)
    return (block == value).sum(axis=1)


@stored("coverage")
class Coverage:
    """How complete the fitted rows were, which decides when a row counts as mostly missing."""

    weights: Array  # of each feature; a category's indicators share one, and an empty column has none
    most_missing: float  # the weight that a row may lack, and still hold half of what a usual row does
    amounts: Array  # the features that are neither a category's indicators nor empty
    placeholder: float | None  # a value, such as 0 or -9999, that fills all of those in place of data
    n_missing: Array  # of each feature, in all the fitted rows
    n_rows: int = 0  # that were fitted, if known

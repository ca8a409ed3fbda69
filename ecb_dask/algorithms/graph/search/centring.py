"""Moves raw rows to where float32 holds their differences, without changing who is near whom."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Executor, Rows, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.cells import missing_cells
from ecb_dask.kernels.neighbors import middle

PEAK_EXPONENT = 20  # leaves room for sums of squares above, and for the squares of tiny steps below


class Extent(NamedTuple):
    centre: Array
    peak: float
    first_missing: tuple[int, int] | None


def centred_rows(rows: Rows, executor: Executor) -> tuple[Rows, int]:
    """Return the rows in float32, centred unless sparse, and the power of 2 that is their unit.

    It reads every cell, and refuses a missing one by its row and column.
    """
    [extent] = executor.compute([tree_reduce("centre", _join, rows.map("centre", _extent))])
    if extent.first_missing:
        row, column = extent.first_missing
        name = rows.feature_names[column] if rows.feature_names else column
        raise InputError(
            f"X has NaN or infinity, first at row {row}, column {name!r}: fill or drop such rows."
        )
    unit = int(np.frexp(extent.peak)[1]) - PEAK_EXPONENT
    blocks = rows.map("centre", _centre, extent.centre, unit)
    return Rows.from_chunks(blocks, rows.bounds, rows.n_features, sparse=rows.sparse), unit


def _extent(block: Matrix, start: int) -> Extent:
    rows, columns = missing_cells(block)
    if len(rows):
        return Extent(np.zeros(0), 0, (start + int(rows[0]), int(columns[0])))
    values, centre = (block.data, np.zeros(0)) if sp.issparse(block) else (block, middle(block))
    return Extent(centre, max(float(values.max(initial=0)), -float(values.min(initial=0))), None)


def _join(parts: list[Extent]) -> Extent:
    if faulty := [part for part in parts if part.first_missing]:
        return faulty[0]
    return Extent(middle(np.array([part.centre for part in parts])), max(part.peak for part in parts), None)


def _centre(block: Matrix, _: int, centre: Array, unit: int) -> Matrix:
    if sp.issparse(block):  # centring would make it dense
        block = block.astype(np.float64)
        block.sum_duplicates()
        block.data = np.ldexp(block.data, -unit)
        return block.astype(np.float32)
    steps = block - centre
    steps *= 2.0**-unit
    return steps.astype(np.float32)

"""A uniform sample of the rows, from a pass that looks at every cell."""

from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Lazy, Rows, task, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, distinct_rows, stack_rows
from ecb_dask.kernels.cells import filled, missing_cells, observed_means
from ecb_dask.kernels.draws import generator, sample_members
from ecb_dask.kernels.statistics import remoteness
from ecb_dask.models.space import missing_cell_error


class Drawn(NamedTuple):
    parts: list[Matrix]
    rows: Array
    first_missing: tuple[int, int] | None


class Sample(NamedTuple):
    """Both orders are random, so that their first rows are a sample too. Neither has a row of fill values."""

    drawn: Matrix
    rows: Array  # their numbers in the data
    distinct: Array  # repeats would pull the axes and landmarks to one point
    uniform: Array


def draw_sample(rows: Rows, size: int, missing: str, seed: int) -> Lazy:
    parts = rows.map_runs("sample", _draw, _join, rows.n_rows, size, missing, seed)
    return task("sample", _checked, tree_reduce("sample", _join, parts), missing, rows.feature_names, seed)


def _draw(block: Matrix, start: int, n_rows: int, size: int, missing: str, seed: int) -> Drawn:
    chosen = sample_members(seed, "sample", n_rows, size, start, start + block.shape[0])[1] - start
    bad_rows, bad_columns = missing_cells(block)
    if missing == "skip":
        chosen = np.setdiff1d(chosen, bad_rows)
    return Drawn(
        [block[chosen]],
        start + chosen,
        (start + int(bad_rows[0]), int(bad_columns[0])) if len(bad_rows) else None,
    )


def _join(draws: list[Drawn]) -> Drawn:
    first = next((drawn.first_missing for drawn in draws if drawn.first_missing), None)
    return Drawn(
        [part for drawn in draws for part in drawn.parts],
        np.concatenate([drawn.rows for drawn in draws]),
        first,
    )


def _checked(drawn: Drawn, missing: str, names: tuple[str, ...] | None, seed: int) -> Sample:
    if drawn.first_missing and missing == "error":
        row, column = drawn.first_missing
        raise missing_cell_error(row, names[column] if names else column)
    rows = stack_rows(drawn.parts)
    if rows.shape[0] < 2:
        raise InputError('fewer than 2 sampled rows have all their cells: set missing="impute", or add rows')
    order = generator(seed, "shuffle").permutation(rows.shape[0])
    distinct = order[np.isin(order, distinct_rows(rows)[0])]
    far = remoteness(rows, rows[distinct[: TUNING.reference_rows]])
    usual = far <= TUNING.outlying * max(np.quantile(far[distinct], 0.9, method="lower"), 1)
    if usual[distinct].sum() >= 2:
        distinct, order = distinct[usual[distinct]], order[usual[order]]
    if drawn.first_missing:
        rows = filled(rows, observed_means(rows[order]))
    return Sample(rows, drawn.rows, distinct, order)

"""A uniform sample of the rows, from a pass that looks at every cell."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Executor, Lazy, Rows, task, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, dense, distinct_rows, stack_rows, tiles
from ecb_dask.kernels.cells import filled, missing_cells, observed_means
from ecb_dask.kernels.draws import generator, sample_members
from ecb_dask.kernels.kinds import Span
from ecb_dask.kernels.statistics import remoteness
from ecb_dask.models.coverage import Coverage, cells_equal, has_enough, missing_cell_error, refused_cell

FEW_ROWS = 20  # fewer distinct rows than this cannot show that a value is foreign to the data


class Drawn(NamedTuple):
    parts: list[Matrix]
    rows: Array
    refused: tuple[int, int] | None
    n_missing: Array
    kept: list[list[Matrix]]  # for each block, its part of each of the `KeptRows`


class Sample(NamedTuple):
    """The sampled rows, and two random orders of them: `distinct` and `uniform`.

    The first rows of either order are a sample too. Neither order has a row of fill values.
    """

    drawn: Matrix
    rows: Array  # their numbers in the data
    distinct: Array  # repeats would pull the axes and landmarks to one point
    uniform: Array
    missing: str
    coverage: Coverage


def missing_setting(missing: str, rows: Rows) -> str:
    """Return the setting of `missing` that applies to these rows.

    No-data in one band of an image marks a cloud or an edge, so by default the pixel is left out.
    """
    return "skip" if missing == "auto" and rows.grid is not None else missing


def draw_sample(rows: Rows, size: int, missing: str, seed: int, executor: Executor) -> Lazy:
    """Return the lazy `Sample`. The pass also reads any rows that are to be kept, which spares them one."""
    missing, unread = missing_setting(missing, rows), [kept for kept in rows.kept if kept.matrix is None]
    wanted = [kept.numbers for kept in unread]
    parts = rows.map_runs("sample", _draw, _join, rows.n_rows, size, missing, seed, wanted)
    drawn = tree_reduce("sample", _join, parts)
    sample, *matrices = executor.part(0, 0.9).persist(
        [
            task("sample", _checked, drawn, rows.n_rows, missing, rows.feature_names, rows.kinds, seed),
            *(task(kept.name, _stacked, drawn, i) for i, kept in enumerate(unread)),
        ],
        watch=parts,
    )
    for kept, matrix in zip(unread, matrices, strict=True):
        kept.matrix = matrix
    return sample


def _draw(
    block: Matrix, start: int, n_rows: int, size: int, missing: str, seed: int, wanted: list[Array]
) -> Drawn:
    span, columns = (start, start + block.shape[0]), missing_cells(block)[1]
    chosen = sample_members(seed, "sample", n_rows, size, *span)[1] - start
    chosen = chosen[has_enough(block[chosen], missing, None)] if len(columns) else chosen
    cell = refused_cell(block, missing) if len(columns) else None
    refused = (start + cell[0], cell[1]) if cell else None
    kept = [block[numbers[slice(*np.searchsorted(numbers, span))] - start] for numbers in wanted]
    return Drawn([block[chosen]], start + chosen, refused, np.bincount(columns), [kept])


def _stacked(drawn: Drawn, number: int) -> Matrix:
    return stack_rows([parts[number] for parts in drawn.kept])


def _join(draws: list[Drawn]) -> Drawn:
    width = max(len(drawn.n_missing) for drawn in draws)
    return Drawn(
        [part for drawn in draws for part in drawn.parts],
        np.concatenate([drawn.rows for drawn in draws]),
        next((drawn.refused for drawn in draws if drawn.refused), None),
        np.sum([_padded(drawn.n_missing, width) for drawn in draws], axis=0),
        [part for drawn in draws for part in drawn.kept],
    )


def _padded(counts: Array, width: int) -> Array:
    return np.pad(counts, (0, width - len(counts)))


def _checked(
    drawn: Drawn,
    n_rows: int,
    missing: str,
    names: tuple[str, ...] | None,
    kinds: tuple[Span, ...] | None,
    seed: int,
) -> Sample:
    if drawn.refused:
        row, column = drawn.refused
        raise missing_cell_error(row, names[column] if names else column, missing)
    rows = stack_rows(drawn.parts)
    if rows.shape[0] < 2:
        raise InputError('fewer than 2 sampled rows have enough cells: set missing="impute", or add rows')
    order = generator(seed, "shuffle").permutation(rows.shape[0])
    distinct = order[np.isin(order, distinct_rows(rows)[0])]
    coverage = _coverage(rows, kinds, _padded(drawn.n_missing, rows.shape[1]), n_rows)
    if missing != "impute" and len(distinct) >= FEW_ROWS:
        coverage = replace(coverage, placeholder=_placeholder(rows, coverage.amounts))
    enough = has_enough(rows, missing, coverage)
    distinct, order = distinct[enough[distinct]], order[enough[order]]
    far = remoteness(rows, rows[distinct[: TUNING.reference_rows]])
    usual = far <= TUNING.outlying * max(np.quantile(far[distinct], 0.9, method="lower"), 1)
    if usual[distinct].sum() >= 2:
        distinct, order = distinct[usual[distinct]], order[usual[order]]
    if len(drawn.n_missing):
        rows = filled(rows, observed_means(rows[order]))
    parts = (rows[np.r_[distinct[0], distinct[tile]]] for tile in tiles(len(distinct), rows.shape[1]))
    if all(np.array_equal(dense(part.min(axis=0)), dense(part.max(axis=0))) for part in parts):
        raise InputError(
            "The rows are all alike, so nothing tells the classes apart; give features that vary."
        )
    return Sample(rows, drawn.rows, distinct, order, missing, coverage)


def _coverage(sample: Matrix, kinds: tuple[Span, ...] | None, n_missing: Array, n_rows: int) -> Coverage:
    """Measure how complete the sample's rows are. The `placeholder` is left for the caller to set."""
    spans = kinds or [Span("vector", sample.shape[1])]
    widths = [span.width for span in spans]
    is_indicator = np.repeat([span.kind == "indicator" for span in spans], widths)
    rows, columns = missing_cells(sample)
    weights = np.where(is_indicator, 1 / np.repeat(widths, widths), 1)
    weights[np.bincount(columns, minlength=len(weights)) == sample.shape[0]] = 0
    usually_missing = np.median(np.bincount(rows, weights[columns], sample.shape[0]))
    most_missing = float(weights.sum() + usually_missing) / 2 + 1e-6  # so that exactly half is enough
    amounts = np.flatnonzero(~is_indicator & (weights > 0))
    return Coverage(weights, most_missing, amounts, None, n_missing, n_rows)


def _placeholder(sample: Matrix, amounts: Array) -> float | None:
    """Return the value that fills failed embeddings, lost chunks or undeclared no-data, if there is one.

    It fills all the amounts of several rows, and no other row's nearly so. In counts, rows that are mostly
    zeros show that a row of zeros is data. Beside categories, two amounts may well be zero together.
    """
    width = len(amounts)
    if width < min(3, max(sample.shape[1], 2)):
        return None
    cells = sample if width == sample.shape[1] else sample[:, amounts]
    least, most = (dense(extreme(axis=1)).ravel() for extreme in (cells.min, cells.max))
    values, counts = np.unique(least[least == most], return_counts=True)
    if not 2 <= counts.max(initial=0) <= cells.shape[0] - FEW_ROWS:
        return None
    value = values[counts.argmax()].item()
    n_equal = cells_equal(cells, value)
    return None if ((n_equal > min(width / 2, width - 2)) & (n_equal < width)).any() else float(value)

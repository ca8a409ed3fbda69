"""Choose the scaling, the metric and the principal axes from a sample, without labels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from ecb_dask.blocks import Lazy, Rows, task, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, distinct_rows, stack_rows
from ecb_dask.kernels.cells import filled, missing_cells, observed_means
from ecb_dask.kernels.draws import generator, sample_members
from ecb_dask.kernels.statistics import Columns, describe_columns, principal_axes
from ecb_dask.models.space import Scaling, Space, missing_cell_error

METRICS = ("auto", "euclidean", "seuclidean", "cosine")

N_AXES = 50
WIDE = 2 * N_AXES  # with more columns than this, the axes lose enough that angles serve better than lengths


class Drawn(NamedTuple):
    parts: list[Matrix]
    first_missing: tuple[int, int] | None


class Sample(NamedTuple):
    """Distinct rows in a random order, so that the first of them are a sample too."""

    drawn: Matrix
    order: Array

    def part(self, places: slice) -> Matrix:
        return self.drawn[self.order[places]]


def draw_sample(rows: Rows, size: int, missing: str, seed: int) -> Lazy:
    """One pass, which also looks at every cell, so that a missing one is named before the long work."""
    parts = rows.map("sample", _draw, rows.n_rows, size, missing, seed)
    return task("sample", _checked, tree_reduce("sample", _join, parts), missing, rows.feature_names, seed)


def _draw(block: Matrix, start: int, n_rows: int, size: int, missing: str, seed: int) -> Drawn:
    chosen = sample_members(seed, "sample", n_rows, size, start, start + block.shape[0])[1] - start
    bad_rows, bad_columns = missing_cells(block)
    if missing == "skip":
        chosen = np.setdiff1d(chosen, bad_rows)
    return Drawn([block[chosen]], (start + int(bad_rows[0]), int(bad_columns[0])) if len(bad_rows) else None)


def _join(draws: list[Drawn]) -> Drawn:
    first = next((drawn.first_missing for drawn in draws if drawn.first_missing), None)
    return Drawn([part for drawn in draws for part in drawn.parts], first)


def _checked(drawn: Drawn, missing: str, names: tuple[str, ...] | None, seed: int) -> Sample:
    if drawn.first_missing and missing == "error":
        row, column = drawn.first_missing
        raise missing_cell_error(row, names[column] if names else column)
    rows = stack_rows(drawn.parts)
    if rows.shape[0] < 2:
        raise InputError('fewer than 2 sampled rows have all their cells: set missing="impute", or add rows')
    # Repeats would pull the axes and landmarks to one point.
    return Sample(rows, generator(seed, "shuffle").permutation(distinct_rows(rows)[0]))


def learn_scaling(sample: Matrix, metric: str, missing: str, names: tuple[str, ...] | None = None) -> Scaling:
    if len(missing_cells(sample)[0]):
        sample = filled(sample, observed_means(sample))
    columns = describe_columns(sample)
    width = len(columns.mean)
    plain = Scaling(missing, columns.mean, np.zeros(width), np.ones(width), False, False, names)
    if metric == "cosine":
        return replace(
            plain, scale=plain.scale / (np.abs(columns.mean).max() + columns.std.max() or 1), unit=True
        )
    if metric == "auto" and _are_counts(columns):
        return replace(plain, scale=plain.scale / np.sqrt(columns.range.max() or 1), rooted=True, unit=True)

    if metric == "seuclidean":
        units = columns.std
    elif metric == "auto" and not _share_a_unit(columns):
        # An indicator's two values are as far apart as a balanced one's, however rare it is.
        units = np.where(columns.at_ends.sum(axis=0) > 1 - 1e-9, columns.range / 2, columns.std)
    else:
        units = np.full(width, np.sqrt(np.mean(columns.std**2)))
    units = np.where(units > 0, units, np.maximum(np.abs(columns.mean), units.max() or 1))
    # float32 would lose the detail of a column that lies far from 0.
    shift = np.where(np.abs(columns.mean) > 4 * columns.std, columns.mean, 0)
    shift = np.where(np.abs(_short(shift) - shift) < columns.std, _short(shift), shift)
    return replace(plain, shift=shift, scale=_short(1 / units))


def _short(values: Array) -> Array:
    """With float32's digits, so that the same numbers give the same features in either type."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(mantissas.astype(np.float32).astype(np.float64), exponents)


def _are_counts(columns: Columns) -> bool:
    """Words, genes and the like: many columns, mostly 0."""
    return len(columns.mean) > WIDE and columns.nonzero.mean() < 0.1


def _share_a_unit(columns: Columns) -> bool:
    """Pixels, bands and embeddings have like ranges; principal components have falling spreads."""
    varying = columns.range > 0
    if varying.sum() < 2:
        return True
    ranges, spreads = columns.range[varying], columns.std[varying]
    # A pixel at the edge is mostly blank, and its range says nothing of its unit.
    busy = columns.at_ends.max(axis=0)[varying] < 0.5
    least = min(np.median(ranges), ranges[busy].min(initial=np.inf))
    if ranges.max() <= 4 * np.median(ranges) and ranges.max() <= 20 * least:
        return True
    centred = np.abs(columns.mean[varying]).max() < 0.25 * spreads.max()
    if len(spreads) < 8 or not centred or np.ptp(spreads) == 0:
        return False
    return bool(
        spearmanr(np.arange(len(spreads)), spreads).statistic < -0.95 and spreads[0] < 100 * spreads[1]
    )


def learn_space(
    sample: Matrix, metric: str, missing: str, seed: int, names: tuple[str, ...] | None = None
) -> Space:
    """`sample` is raw rows."""
    scaling = learn_scaling(sample, metric, missing, names)
    features = scaling.features(sample)[0]
    mean = (features.T @ np.full(features.shape[0], 1 / features.shape[0], np.float32)).astype(np.float32)
    axes = principal_axes(features, mean, N_AXES, generator(seed, "axes"))
    return Space(scaling, mean, axes, angular=metric in ("auto", "cosine") and len(mean) > WIDE)


def signal_shares(coordinates: Array) -> Array:
    """A Wiener filter that takes the median axis for noise, which in wide data would drown the clusters."""
    variances = coordinates.var(axis=0)
    return np.maximum(1 - np.median(variances) / np.maximum(variances, 1e-30), 0.01)

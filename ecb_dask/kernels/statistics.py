"""Statistics of a sample's columns, and its principal components."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, dense, tiles
from ecb_dask.kernels.cells import filled

POWER_STEPS = 4


class ColumnStatistics(NamedTuple):
    mean: Array
    std: Array
    range: Array
    diversity: Array  # the chance that two rows differ
    nonzero: Array  # the share of rows
    least: Array
    binary: Array  # whether it holds only 0 and 1, and 1 more than once


def _distinct_values(X: Matrix) -> tuple[Array, Array, Array]:
    """Return each column's distinct values in order, in float64: their column, the value, and its count."""
    n, width = X.shape
    if sp.issparse(X):
        zeros = n - np.bincount(X.indices, minlength=width)
        some = np.flatnonzero(zeros)
        columns, values = np.r_[X.indices, some], np.r_[X.data, np.zeros(len(some), X.dtype)]
        order = np.lexsort((values, columns))
        columns, values, counts = columns[order], values[order], np.r_[np.ones(X.nnz), zeros[some]][order]
        starts = np.flatnonzero(np.r_[True, (values[1:] != values[:-1]) | (columns[1:] != columns[:-1])])
        return columns[starts], values[starts].astype(np.float64), np.add.reduceat(counts, starts)
    values = X.T.copy()
    values.sort()
    starts = np.flatnonzero(np.c_[np.ones(width, bool), values[:, 1:] != values[:, :-1]])
    return starts // n, values.ravel()[starts].astype(np.float64), np.diff(starts, append=values.size)


def describe_columns(X: Matrix) -> ColumnStatistics:
    """Return the statistics of each column. X must have no missing cell."""
    columns, values, counts = _distinct_values(X)
    shares, starts = counts / X.shape[0], np.searchsorted(columns, np.arange(X.shape[1]))
    total = partial(np.add.reduceat, indices=starts)
    mean, nonzero = total(shares * values), total(shares * (values != 0))
    std = np.sqrt(total(shares * (values - mean[columns]) ** 2))
    binary = total(counts * ((values == 0) | (values == 1) & (counts > 1))) == X.shape[0]
    ranges = np.maximum.reduceat(values, starts) - values[starts]
    return ColumnStatistics(
        mean, std, ranges, 1 - total(shares**2), nonzero, values[starts], binary & (std > 0)
    )


def remoteness(X: Matrix, sample: Matrix) -> Array:
    """Return how far each row's farthest cell is from its column's median, in that column's spreads.

    Medians and spreads are those of the sample's distinct values, so a common fill value cannot move them.
    """
    columns, values, _ = _distinct_values(filled(sample, np.zeros(X.shape[1])))
    first, last = np.searchsorted(columns, np.arange(X.shape[1])), np.cumsum(np.bincount(columns)) - 1
    middle, trimmed = values[(first + last) // 2], -(-(last - first) // 10)
    steps = np.diff(values, append=np.inf)
    steps[last] = np.inf
    spread = np.maximum(values[last - trimmed] - values[first + trimmed], np.minimum.reduceat(steps, first))
    if sp.issparse(X):
        cells = sp.csr_array(
            (np.abs(X.data - middle[X.indices]) / spread[X.indices], X.indices, X.indptr), X.shape
        )
        return dense(filled(cells, np.zeros(X.shape[1])).max(axis=1)).ravel()
    exact = np.result_type(X.dtype, np.float32)
    with np.errstate(over="ignore"):
        far, middle, spread = np.empty(len(X)), middle.astype(exact), spread.astype(exact)
    for tile in tiles(*X.shape):
        with np.errstate(over="ignore", invalid="ignore"):
            cells = np.abs(X[tile] - middle) / spread
        far[tile] = cells.max(axis=1)
        if not np.isfinite(far[tile]).all():
            far[tile] = np.max(cells, axis=1, where=np.isfinite(X[tile]) & ~np.isnan(cells), initial=0)
    return np.minimum(far, np.finfo(exact).max)


def principal_axes(X: Matrix, mean: Array, most: int, rng: np.random.Generator) -> Array:
    """Return the top principal axes as columns, by subspace iteration.

    X is centred implicitly, so it stays sparse. scikit-learn's randomised PCA takes twice as long, and its
    solvers differ for dense and sparse rows.
    """
    width = X.shape[1]
    basis = np.eye(width, dtype=np.float32) if width <= 2 * most else None
    if basis is None:
        basis = rng.standard_normal((width, most + 14), np.float32)
        scatter = _scatter(X, mean, basis.shape[1])
        for _ in range(POWER_STEPS - 1):  # LU keeps the vectors apart, in a third of QR's time
            basis = scipy.linalg.lu(scatter(basis), permute_l=True, check_finite=False)[0]
        basis = scipy.linalg.qr(scatter(basis), mode="economic", check_finite=False)[0]
    coordinates = (X @ basis - mean @ basis).astype(np.float64)
    axes = basis @ np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1][:, :most]
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return np.ascontiguousarray(axes * signs, np.float32)


def _scatter(X: Matrix, mean: Array, n_vectors: int) -> Callable[[Array], Array]:
    """Return a function that multiplies by the centred rows' scatter matrix.

    The matrix itself is formed only where that saves work.
    """
    if not sp.issparse(X) and X.shape[1] < min(4 * POWER_STEPS * n_vectors, len(X)):
        centred = X - mean
        return partial(np.matmul, centred.T @ centred)

    def product(basis: Array) -> Array:
        coordinates = X @ basis - mean @ basis
        return X.T @ coordinates - np.outer(mean, coordinates.sum(axis=0))

    return product

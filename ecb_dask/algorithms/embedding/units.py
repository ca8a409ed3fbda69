"""Choose each column's unit and the metric from a sample, without labels. Every choice is gradual."""

from collections.abc import Sequence

import numpy as np

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, Matrix, dense, signed_power
from ecb_dask.kernels.kinds import Span
from ecb_dask.kernels.statistics import ColumnStatistics, describe_columns
from ecb_dask.models.coverage import Coverage
from ecb_dask.models.space import Scaling

METRICS = ("auto", "euclidean", "seuclidean", "cosine")


def ramp(value: float, limit: float) -> float:
    """Return 0 up to `limit` and 1 from twice that, rising with the logarithm of `value` in between."""
    return float(np.log2(np.clip(value / limit, 1, 2)))


def learn_scaling(
    sample: Matrix,
    metric: str,
    missing: str,
    names: tuple[str, ...] | None = None,
    kinds: Sequence[Span] | None = None,
    coverage: Coverage | None = None,
) -> tuple[Scaling, float]:
    """Return the scaling of a sample's columns, and how wide the data is.

    That is 0 for a table's few columns, and 1 for pixels, words or an embedding.
    """
    columns = describe_columns(sample)
    fill, varying = columns.mean, columns.std > 0
    indicators, vectors = _kinds(columns, kinds)
    wide = ramp(
        np.sum(varying & ~indicators) + _n_variables(sample[:, indicators & varying]), TUNING.table_columns
    )
    counts = wide * _like_counts(columns) if metric == "auto" and wide else 0.0
    if counts:
        columns = describe_columns(signed_power(sample, 1 - counts / 2))

    if metric == "auto":
        units = _units(sample, columns, indicators & (counts < 1), vectors)
    elif metric == "seuclidean":
        units = columns.std
    else:
        units = np.full(len(fill), np.sqrt(np.mean(columns.std**2)))
    # A column that the sample shows as constant must add nothing to a row's length.
    units = np.where(units > 0, units, np.maximum(np.abs(columns.mean), units.max() or 1))
    # float32 would lose the detail of a column that lies far from 0.
    shift = np.where((np.abs(columns.mean) > 4 * columns.std) & (metric != "cosine"), columns.mean, 0)
    shift = np.where(np.abs(_short(shift) - shift) < columns.std, _short(shift), shift)
    unit_length = 1.0 if metric == "cosine" else counts
    return Scaling(missing, fill, shift, _short(1 / units), counts, unit_length, names, coverage), wide


def _kinds(columns: ColumnStatistics, kinds: Sequence[Span] | None) -> tuple[Array, list[slice]]:
    """Return which features are indicators, by their type or their values; and the places of vectors."""
    # A few pixels at an image's edge hold only 0 and 1 too, but then in hardly any row.
    indicators = columns.binary & (columns.mean[columns.binary].sum() > TUNING.negligible)
    vectors, start = [], 0
    for kind, width in kinds or ():
        span, start = slice(start, start + width), start + width
        if kind != "number":
            indicators[span] = kind == "indicator"
        if kind == "vector":
            vectors.append(span)
    return indicators, vectors


def _n_variables(indicators: Matrix) -> float:
    """Estimate how many variables the indicators stand for. Those that exclude each other are one."""
    if not indicators.shape[1]:
        return 0
    shares, sums = (indicators.sum(axis=axis, dtype=np.float64) for axis in (0, 1))
    shares /= len(sums)
    independent = min(sums.var() / np.sum(shares * (1 - shares)), 1)
    return len(shares) ** independent * shares.sum() ** (1 - independent)


def _like_counts(columns: ColumnStatistics) -> float:
    """Return how much the columns look like counts, from 0 to 1.

    Words are nearly all 0. Genes are often 0 and never less, and a few are very large.
    """
    varying = columns.std > 0
    nonzero = columns.nonzero[varying]
    sparse = 1 - ramp(nonzero.mean(), TUNING.sparse_share)
    if columns.least.min() < 0:
        return sparse
    usual = np.median(columns.mean[varying] / nonzero)
    return max(sparse, ramp(columns.range.max() / usual, TUNING.outlying) * ramp(1 - nonzero.mean(), 0.25))


def _units(sample: Matrix, columns: ColumnStatistics, indicators: Array, vectors: list[slice]) -> Array:
    """Return the unit by which each column is divided.

    Pixels, bands and principal components share a unit. Amounts in unlike units get their own. A column's own
    unit is the usual difference between two rows that differ in it. Unlike the standard deviation, that does
    not magnify a rare category or a pixel that is mostly blank.
    """
    units = columns.std / np.sqrt(np.maximum(columns.diversity, 1e-12))
    for span in vectors:
        units[span] = np.median(units[span]) or units[span].max()
    amounts = ~indicators & (units > 0)
    if amounts.any():
        typical = np.median(units[amounts])
        ratios = columns.range[amounts] / np.median(columns.range[amounts])
        # A small range says little of the unit of a column that seldom varies.
        unlike = np.maximum(ratios, ratios ** -columns.diversity[amounts])
        # A few odd columns among many, such as dim pixels, get their own units and leave the rest alone.
        usual = np.quantile(unlike, 1 - TUNING.odd_columns, method="higher")
        mixed = np.zeros(len(units))
        mixed[amounts] = [ramp(max(ratio, usual), TUNING.like_units) for ratio in unlike]
        if mixed.any() and not vectors:
            mixed *= 1 - _like_components(sample[:, amounts], unlike.max())
        units[~indicators] = np.where(amounts, units**mixed * typical ** (1 - mixed), 0)[~indicators]
    return np.where(indicators, 1, units)  # two categories then differ as much as two amounts usually do


def _like_components(X: Matrix, unlike: float) -> float:
    """Return how much the columns look like principal components, from 0 to 1.

    Those are many, centred and uncorrelated, and their spreads fall gently.
    """
    few = 1 - ramp(X.shape[1], 5)
    X = dense(X[:, np.argsort(-(X != 0).sum(axis=0), kind="stable")[:100]]).astype(np.float64)
    X /= np.sqrt(np.mean(X**2, axis=0))
    overlaps = np.abs(X.T @ X / len(X) - np.eye(X.shape[1]))
    return (1 - few) * (1 - ramp(overlaps.mean(), 0.1)) * (1 - ramp(unlike, TUNING.outlying))


def _short(values: Array) -> Array:
    """Round to float32's digits, so that the same numbers give the same features in either type."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(mantissas.astype(np.float32).astype(np.float64), exponents)

"""The genes or named features of the rows on the map: the values of one, and the markers of a group."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Executor, Lazy, Rows, task
from ecb_dask.io.data.readers import Dataset
from ecb_dask.kernels.arrays import Array, Matrix, dense, row_sums, scale_rows
from ecb_dask.labelling.maps.subsets import Sample, subset_of
from ecb_dask.workflow.cells import gene_rows

HELD_BYTES = 2**29  # If the sample's values are more, they are read again for each question.
COUNTS_PER_CELL = 10_000
N_MARKERS = 8


class Marker(NamedTuple):
    name: str
    mean: float  # in the group
    mean_elsewhere: float
    present: float  # the share of the group's rows in which it is over 0
    present_elsewhere: float


def named_features(dataset: Dataset) -> tuple[Rows, dict[str, int]]:
    """Return the matrix of genes or features, and each name's column in it. An embedding has no names."""
    rows = gene_rows(dataset) or dataset.rows
    names = () if dataset.embed else rows.feature_names or ()
    kinds = [span.kind for span in rows.kinds or () for _ in range(span.width)] or ["number"] * len(names)
    return rows, {name: i for i, name in enumerate(names) if kinds[i] != "vector"}


@dataclass(frozen=True, eq=False)
class Features:
    """The genes or features of the rows on the map, which stay on the workers."""

    columns: dict[str, int]
    parts: list[Lazy]  # of the sample's values, which stay on the workers
    bounds: Array
    are_genes: bool
    are_counts: bool  # whether the file has raw counts, which are shown as log(1 + count per 10,000)
    executor: Executor

    @classmethod
    def read(
        cls, rows: Rows, columns: dict[str, int], sample: Sample, are_genes: bool, executor: Executor
    ) -> "Features":
        subset = subset_of(rows, sample)
        bounds, chunks = subset.chunk_bounds, list(subset.chunks)
        assert bounds is not None
        [(are_whole, row_bytes)] = executor.compute([task("genes", _described, chunks[0])])
        are_counts = are_genes and are_whole
        parts = [task("genes", _prepared, chunk, are_counts) for chunk in chunks]
        parts = executor.persist(parts) if row_bytes * len(sample.rows) <= HELD_BYTES else parts
        return cls(columns, parts, bounds, are_genes, are_counts, executor)

    def values(self, name: str) -> Array:
        parts = [task("genes", _column, part, self.columns[name]) for part in self.parts]
        return np.concatenate(self.executor.compute(parts))

    def markers(self, inside: Array) -> list[Marker]:
        """Find what most sets the rows that are `inside` apart. A gene counts only if it is higher there."""
        if inside.all() or not self.columns:
            return []
        members = zip(self.parts, np.split(inside, self.bounds[1:-1]), strict=True)
        parts = self.executor.compute([task("genes", _totals, part, is_in) for part, is_in in members])
        counts, *totals = reduce(np.add, parts)
        means, squares, present = totals / np.maximum(counts, 1)
        variances = np.maximum(squares - means**2, 0).mean(axis=0)
        # Without a common floor, a single count of a very rare gene would come first.
        floor = variances.mean() if self.are_genes else 0
        excess = (means[0] - means[1]) / np.sqrt(variances + floor + 1e-30)
        scores = np.where(counts.all(axis=0), excess if self.are_genes else np.abs(excess), 0)
        best = sorted(self.columns.items(), key=lambda column: -scores[column[1]])[:N_MARKERS]
        return [Marker(name, *means[:, i], *present[:, i]) for name, i in best if scores[i] > 0]


def _described(X: Matrix) -> tuple[bool, float]:
    """Tell whether the values are counts, and about how many bytes a row of them takes once prepared."""
    values = X.data if sp.issparse(X) else X
    known = values[np.isfinite(values)]
    return bool((known >= 0).all() and not (known % 1).any()), 8 * values.size / X.shape[0]


def _prepared(X: Matrix, are_counts: bool) -> Matrix:
    if not are_counts:
        return X
    X = scale_rows(X.astype(np.float32), (COUNTS_PER_CELL / np.fmax(row_sums(X), 1)).astype(np.float32))
    return X.log1p() if sp.issparse(X) else np.log1p(X)


def _column(X: Matrix, column: int) -> Array:
    return dense(X[:, [column]]).ravel().astype(float)


def _totals(X: Matrix, inside: Array) -> Array:
    """Sum the known values' number, values, squares and number over 0, as (4, inside or not, features)."""
    sides = np.array([inside, ~inside], float)
    values = (X.data if sp.issparse(X) else X).astype(float)
    absent = ~np.isfinite(values)
    values[absent] = 0

    def total(cells: Array) -> Array:
        return sides @ (sp.csr_array((cells, X.indices, X.indptr), X.shape) if sp.issparse(X) else cells)

    return np.array(
        [sides.sum(axis=1)[:, None] - total(absent), *map(total, (values, values**2, values > 0))]
    )

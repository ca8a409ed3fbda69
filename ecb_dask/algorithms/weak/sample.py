"""Which rows the sources are studied on."""

from functools import partial
from itertools import pairwise

import numpy as np

from ecb_dask.algorithms.settings import rows_within
from ecb_dask.blocks import Executor, Rows, task, tree_reduce
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.draws import keyed_integers, sample_members

TAUGHT_ROWS = 12_000  # 10 to 100 for each of a student's weights
UNIFORM_ROWS = 5000  # their mean confidence is then known to within a point
MOST_SCORES = 2**20  # rows × classes, on which the time of each step depends
ROWS_A_CLASS = 10  # at the least


def draw_rows(rows: Rows, n_classes: int, executor: Executor, seed: int) -> tuple[Array, Array]:
    """Random rows on which some source speaks, however few those are; and a uniform sample of all."""
    assert rows.weak is not None
    size = rows_within(rows, min(TAUGHT_ROWS, max(MOST_SCORES // n_classes, ROWS_A_CLASS * n_classes)))
    n_uniform = size if rows.weak.prototypes else min(size, UNIFORM_ROWS)
    parts = [
        task("weak-labels", _spoken, rows.weak.votes(start, stop), start, size, seed)
        for start, stop in pairwise(rows.bounds.tolist())
    ]
    [spoken] = executor.compute([tree_reduce("weak-labels", partial(_first, size, seed), parts)])
    return spoken, sample_members(seed, "weak-uniform", rows.n_rows, n_uniform)[1]


def _spoken(votes: Matrix, start: int, size: int, seed: int) -> Array:
    return _first(size, seed, [start + np.flatnonzero(np.diff(votes.indptr))])


def _first(size: int, seed: int, parts: list[Array]) -> Array:
    """The rows with the smallest random keys, so that the result does not depend on how they are split."""
    rows = np.concatenate(parts)
    return rows[np.argsort(keyed_integers(seed, "weak", rows))[:size]]

"""The pool: a uniform sample of the rows that lives on the workers, in blocks that are samples themselves."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.graph.search import find_neighbors
from ecb_dask.blocks import Executor, Lazy, Rows, task
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import (
    Array,
    Matrix,
    canonical,
    distinct_rows,
    stack_rows,
    stochastic_rows,
    weights_matrix,
)
from ecb_dask.kernels.draws import keyed_integers, sample_members
from ecb_dask.kernels.graphs import broad_graph, narrow_graph, neighbours_mean, strongest_only
from ecb_dask.models.stored import stored

EXACT_ROWS = 2500  # up to here a graph is solved on its own rows, and beyond on the landmarks
SMOOTHING_STEPS = 5


class Membership(NamedTuple):
    """Which rows are in the pool, and in which of its blocks."""

    n_rows: int
    size: int
    n_blocks: int
    seed: int

    def within(self, start: int, stop: int) -> tuple[Array, Array]:
        """The pool's rows in `start:stop`, counted from `start`, and each one's block."""
        members, rows = sample_members(self.seed, "pool", self.n_rows, self.size, start, stop)
        # Members are dealt out like cards, each deal starting at a random block.
        first = keyed_integers(self.seed, "deal", members // self.n_blocks) % self.n_blocks
        return rows - start, (members + first) % self.n_blocks


def slices(n_rows: int) -> list[slice]:
    """Parts of some rows, one a task, for a step that would otherwise keep to one core."""
    cuts = np.linspace(0, n_rows, 5 if n_rows >= 20_000 else 2).astype(int).tolist()
    return [slice(*rows) for rows in pairwise(cuts)]


@stored("pool-block")
class PoolBlock:
    """Repeats are left out, since they would be each other's only neighbours."""

    rows: Array
    points: Array
    weights: Matrix  # Z
    kept: Array  # which of the rows that were dealt to it these are
    counts: Array  # how many of those each stands for


def pool_block(dealt: Records) -> PoolBlock:
    _, rows, points, weights = dealt
    # Equal rows give points that differ by rounding.
    grid = 1e-4 * np.median(np.abs(points - points.mean(axis=0)).max(axis=1)) if len(rows) else 0
    kept, counts = distinct_rows(np.round(points / (grid or 1e-4)) + 0)
    return PoolBlock(rows[kept], points[kept], weights[kept], kept, counts)


@stored("neighbourhood")
class Neighbourhood:
    graph: Matrix
    narrow: Matrix | None = None
    smoothed: Matrix | None = None  # each row's weights on what the graphs are solved on


def link(
    block: Lazy, shape: tuple[int, int], k: int, search: str, manifold: bool, seed: int, executor: Executor
) -> Lazy:
    """A pool block's neighbour graph."""
    points = Rows.from_chunks([task("neighbours", _points, block)], np.array([0, shape[0]]), shape[1])
    found = find_neighbors(
        points, min(k, shape[0] - 1), executor, seed=seed, search=search, recall=0.9, effort=4096
    )
    near = task("neighbours", _neighbourhood, found, manifold)
    return _smooth(block, near, shape[0]) if manifold and shape[0] > EXACT_ROWS else near


def _points(block: PoolBlock) -> Array:
    return block.points


def _neighbourhood(found: list[Records], manifold: bool) -> Neighbourhood:
    index, distances = join(found)
    if not manifold:  # the thesis's neighbours differ only by γ
        return Neighbourhood(weights_matrix(index, np.ones_like(distances), len(index)))
    graph = broad_graph(index)
    if len(index) > EXACT_ROWS:
        return Neighbourhood(graph)
    return Neighbourhood(
        graph, narrow_graph(index, distances**2), sp.eye_array(len(index), dtype=np.float32).tocsr()
    )


def _smooth(block: Lazy, near: Lazy, n_rows: int) -> Lazy:
    """Each row's nearest landmark, averaged over neighbours, so that the weights bend with the graph."""
    walks = [task("neighbours", _walk, near, rows) for rows in slices(n_rows)]
    parts = [task("neighbours", _nearest_landmarks, block)]
    for _ in range(SMOOTHING_STEPS):
        parts = [task("neighbours", _smoothing_step, walk, parts) for walk in walks]
    return task("neighbours", _with_smoothed, near, parts)


def _walk(near: Neighbourhood, rows: slice) -> Matrix:
    return stochastic_rows(near.graph[rows])


def _nearest_landmarks(block: PoolBlock) -> Matrix:
    return strongest_only(block.weights)


def _smoothing_step(walk: Matrix, parts: list[Matrix]) -> Matrix:
    return neighbours_mean(walk, stack_rows(parts))


def _with_smoothed(near: Neighbourhood, parts: list[Matrix]) -> Neighbourhood:
    return replace(near, smoothed=canonical(stack_rows(parts)))

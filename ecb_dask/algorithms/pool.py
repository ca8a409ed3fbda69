"""The pool: a uniform sample of the rows that lives on the workers, in blocks that are samples themselves."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.neighbors import find_neighbors
from ecb_dask.blocks import Executor, Lazy, Rows, task
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import Array, Matrix, distinct_rows, weights_matrix
from ecb_dask.kernels.draws import keyed_integers, sample_members
from ecb_dask.kernels.graphs import broad_graph, narrow_graph, smoothed_weights
from ecb_dask.models.stored import stored

EXACT_ROWS = 2500  # up to here a graph is solved on its own rows, and beyond on the landmarks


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
    return task("neighbours", _neighbourhood, block, found, manifold)


def _points(block: PoolBlock) -> Array:
    return block.points


def _neighbourhood(block: PoolBlock, found: list[Records], manifold: bool) -> Neighbourhood:
    index, distances = join(found)
    if not manifold:  # the thesis's neighbours differ only by γ
        return Neighbourhood(weights_matrix(index, np.ones_like(distances), len(index)))
    graph = broad_graph(index)
    if len(index) > EXACT_ROWS:
        return Neighbourhood(graph, None, smoothed_weights(block.weights, graph))
    return Neighbourhood(
        graph, narrow_graph(index, distances**2), sp.eye_array(len(index), dtype=np.float32).tocsr()
    )

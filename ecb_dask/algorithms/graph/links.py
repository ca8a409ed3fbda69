"""The neighbour graph of the pool's sample."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.graph.pool import Pool, PoolBlock
from ecb_dask.algorithms.graph.search import find_neighbors
from ecb_dask.algorithms.graph.search.index import Search
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Executor, Lazy, Rows, slices, task
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import Array, Matrix, canonical, stack_rows, stochastic_rows, weights_matrix
from ecb_dask.kernels.graphs import broad_graph, narrow_graph, neighbours_mean, strongest_only
from ecb_dask.models.stored import stored

RECALL = 0.9
EFFORT = 4096  # comparisons a row


@stored("neighbourhood")
class Neighbourhood:
    graph: Matrix
    nearest: tuple[Array, Array] | None = None  # each row's neighbours, and their distances
    smoothed: Matrix | None = None  # each row's weights on what the graphs are solved on

    @property
    def narrow(self) -> Matrix:
        """Few fits follow it, so it is weighed only when asked for."""
        assert self.nearest is not None
        return narrow_graph(self.nearest[0], self.nearest[1] ** 2)


@stored("pool-graph")
class PoolGraph:
    blocks: list[Lazy]  # one Neighbourhood


@stage("neighbours", reads=("structure", "n_neighbors", "neighbor_search", "seed"), blocks=Neighbourhood)
def link_pool(stages: Stages, embedding: Embedding, pool: Pool, settings: Settings) -> PoolGraph:
    shapes = [(size, embedding.landmarks.shape[1]) for size in pool.sizes]
    graphs = [_link(*block, settings, stages.executor) for block in zip(pool.blocks, shapes, strict=True)]
    return PoolGraph(stages.keep_blocks(Neighbourhood, graphs, watch=graphs)[0])


def pool_search(settings: Settings, n_rows: int) -> Search:
    recall = 1 if settings.neighbor_search == "exact" else RECALL
    return Search(settings.neighbours, settings.neighbor_search, recall, EFFORT, settings.seed, n_rows)


def _link(block: Lazy, shape: tuple[int, int], settings: Settings, executor: Executor) -> Lazy:
    points = Rows.from_chunks([task("neighbours", _points, block)], np.array([0, shape[0]]), shape[1])
    search, manifold = settings.neighbor_search, settings.structure == "auto"
    found = find_neighbors(
        points, settings.neighbours, executor, seed=settings.seed, search=search, recall=RECALL, effort=EFFORT
    )
    near = task("neighbours", _neighbourhood, found, manifold)
    return _smooth(block, near, shape[0]) if manifold and shape[0] > TUNING.exact_rows else near


def _points(block: PoolBlock) -> Array:
    return block.points


def _neighbourhood(found: list[Records], manifold: bool) -> Neighbourhood:
    index, distances = join(found)
    if not manifold:  # the thesis's neighbours differ only by γ
        return Neighbourhood(weights_matrix(index, np.ones_like(distances), len(index)))
    own = sp.eye_array(len(index), dtype=np.float32).tocsr() if len(index) <= TUNING.exact_rows else None
    return Neighbourhood(broad_graph(index), (index, distances), own)


def _smooth(block: Lazy, near: Lazy, n_rows: int) -> Lazy:
    """Each row's nearest landmark, averaged over neighbours, so that the weights bend with the graph."""
    walks = [task("neighbours", _walk, near, rows) for rows in slices(n_rows)]
    parts = [task("neighbours", _nearest_landmarks, block)]
    for _ in range(TUNING.smoothing_steps):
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

"""Smooth the sample's landmark weights along its graph, so that the views can solve on the landmarks."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.graph.edges import LinkedRegion
from ecb_dask.algorithms.graph.pool import PoolBlock
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Lazy, slices, task
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import Matrix, canonical, stack_rows, stochastic_rows
from ecb_dask.kernels.graphs import broad_weights, mutual_graph, strongest_only, without_faint
from ecb_dask.models.stored import stored


@stored("neighbourhood")
class Neighbourhood:
    region: LinkedRegion
    graph: Matrix  # of the broad edges
    smoothed: Matrix  # each node's weights on the landmarks; in a small pool, on the nodes themselves


def with_smoothed_weights(block: Lazy, found: list[Lazy], n_nodes: int, wanted: bool) -> Lazy:
    """Return the lazy `Neighbourhood` of the nodes, whose neighbours have been `found`.

    Each node starts on its nearest landmark, and then repeatedly takes its neighbours' mean.
    """
    near = task("neighbours", _unsmoothed, block, found)
    if n_nodes <= TUNING.exact_rows or not wanted:
        return near
    walks = [task("neighbours", _walk, near, rows) for rows in slices(n_nodes)]
    parts = [task("neighbours", _nearest_landmarks, block)]
    for _ in range(TUNING.smoothing_steps):
        parts = [task("neighbours", _smoothing_step, walk, parts) for walk in walks]
    return task("neighbours", _with_smoothed, near, parts)


def _unsmoothed(block: PoolBlock, found: list[Records]) -> Neighbourhood:
    region = LinkedRegion(block.rows, block.nodes, block.names, np.empty(0, np.int32), *join(found))
    graph = mutual_graph(region.neighbours, broad_weights(region.distances))
    return Neighbourhood(region, graph, sp.eye_array(graph.shape[0], dtype=np.float32, format="csr"))


def _walk(near: Neighbourhood, rows: slice) -> Matrix:
    """Return some rows of the walk, less the half of the edges that are too faint for a step to keep."""
    return without_faint(stochastic_rows(near.graph[rows]))


def _nearest_landmarks(block: PoolBlock) -> Matrix:
    return strongest_only(block.weights)


def _smoothing_step(walk: Matrix, parts: list[Matrix]) -> Matrix:
    return without_faint(walk @ stack_rows(parts))


def _with_smoothed(near: Neighbourhood, parts: list[Matrix]) -> Neighbourhood:
    return replace(near, smoothed=canonical(stack_rows(parts)))

"""Long propagation in few steps: close nodes merge into groups, until one task can hold the whole graph.

A label crosses the groups' graph in a few dozen steps, however many rows there are.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from ecb_dask.algorithms.graph.blocked import Blocks, Graph, GraphBlock, with_halo
from ecb_dask.algorithms.graph.propagation import Clamps, Schedule, propagate
from ecb_dask.blocks import Executor, task, tree_reduce
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import Array, Matrix, stochastic_rows
from ecb_dask.kernels.draws import generator

LEAST_EDGE = 0.01  # of a group's weight; so it has at most 100 edges, however many nodes it stands for
NO_GROUP = -1


class CoarseBlock(NamedTuple):
    """One block of the groups' graph. Each array has a row for each of its groups."""

    walk: Matrix  # to the groups of all blocks
    sizes: Array
    prior: Array
    labels: Array  # the sum of its labels' targets


def propagate_coarsely(
    graph: Graph,
    priors: Blocks,
    clamps: Blocks,
    schedule: Schedule,
    n_groups: int,
    seed: int,
    executor: Executor,
) -> Blocks:
    """Propagate between groups of nodes, and return, for each block, the probabilities of its nodes."""
    each = max(n_groups // len(graph.blocks), 1)
    groups = [task("coarsen", _groups, block, i, each, seed) for i, block in enumerate(graph.blocks)]
    owned = [range(i * each, (i + 1) * each) for i in range(len(groups))]
    blocks = zip(graph.blocks, groups, graph.halos(groups), priors, clamps, owned, strict=True)
    merged = [task("coarsen", _merge, *block, each * len(groups)) for block in blocks]
    solved = task("propagate", _solve, tree_reduce("coarsen", join, merged), schedule)
    refined = [task("refine", _refine, solved, *pair) for pair in zip(groups, priors, strict=True)]
    return executor.persist(refined, watch=merged)


def _groups(block: GraphBlock, number: int, count: int, seed: int) -> Array:
    """Put each node in the group of the random seed that the strongest path in the block leads to, if any."""
    n_nodes = block.walk.shape[0]
    groups = np.full(n_nodes, NO_GROUP, np.int32)
    if n_nodes:
        seeds = generator(seed, "groups", number).permutation(n_nodes)[:count]
        lengths = block.walk[:, :n_nodes].T.tocsr()
        lengths.data = 1 / lengths.data
        sources = dijkstra(lengths, indices=seeds, min_only=True, return_predecessors=True)[2]
        groups[seeds] = number * count + np.arange(len(seeds))
        groups[sources >= 0] = groups[sources[sources >= 0]]
    return groups


def _merge(
    block: GraphBlock, groups: Array, halo: Records, prior: Array, clamps: Clamps, own: range, n_groups: int
) -> CoarseBlock:
    """Merge a block's nodes into its `own` groups, which are some of all the `n_groups`."""
    grouped, columns = np.flatnonzero(groups != NO_GROUP), with_halo(groups, halo)[block.walk.indices]
    members = groups[grouped] - own.start, grouped.astype(np.int32)
    local_members = sp.csr_array((np.ones(len(grouped), np.float32), members), (len(own), len(groups)))
    to_groups = block.walk.data * (columns != NO_GROUP), columns.clip(0), block.walk.indptr
    edges = (local_members @ sp.csr_array(to_groups, (len(groups), n_groups))).tocoo()
    edges.data[edges.col == edges.row + own.start] = 0  # a step within a group gets nowhere
    walk = stochastic_rows(edges.tocsr())
    walk.data[walk.data < LEAST_EDGE] = 0
    walk.eliminate_zeros()
    sizes = local_members.sum(axis=1)
    labels = local_members[:, clamps.nodes] @ clamps.targets
    return CoarseBlock(stochastic_rows(walk), sizes, stochastic_rows(local_members @ prior), labels)


def _solve(whole: Records, schedule: Schedule) -> Array:
    walk, sizes, prior, labels = whole
    labelled = np.flatnonzero(labels.any(axis=1))
    return propagate(walk, prior, Clamps(labelled, stochastic_rows(labels[labelled])), schedule, sizes=sizes)


def _refine(solved: Array, groups: Array, prior: Array) -> Array:
    return np.where((groups == NO_GROUP)[:, None], prior, solved[groups])

"""Turn the regions' lists of neighbours into the weighted edges of one graph."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.graph.blocked import GraphBlock
from ecb_dask.blocks import Lazy, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.kernels.arrays import Array, stochastic_rows
from ecb_dask.kernels.graphs import broad_weights, mutual_weights, narrow_weights
from ecb_dask.models.stored import stored


@stored("linked-region")
class LinkedRegion:
    """A region's nodes and their neighbours. Repeated rows are one node, named by a hash of their point."""

    rows: Array  # all that are at home here, in order
    nodes: Array  # each one's node
    names: Array  # of the nodes, in order; and then of the guests that they chose
    guest_homes: Array
    neighbours: Array  # nodes × k places in `names`, nearest first
    distances: Array  # to them

    def __sizeof__(self) -> int:
        """Report the arrays' size, so that Dask knows when to spill them."""
        return sum(array.nbytes for array in vars(self).values())


def join_regions(regions: Sequence[Lazy], narrow: float = 0, batch: int = 1) -> list[Lazy]:
    """Return a `GraphBlock` for each region, once it has learnt which nodes of other regions chose its own.

    A step of the walk follows the narrow edges with the chance `narrow`, and otherwise the broad ones.
    """
    crossing = [task("edges", _crossing_edges, region, number) for number, region in enumerate(regions)]
    arrived = shuffle("edges", crossing, len(regions), batch)
    return [task("edges", _graph_block, *pair, narrow) for pair in zip(regions, arrived, strict=True)]


def _crossing_edges(region: LinkedRegion, number: int) -> Records:
    """List each edge to a guest: the guest's home and name, the chooser's home and name, and both weights."""
    n_nodes, names = len(region.neighbours), region.names
    choosers, ranks = np.nonzero(region.neighbours >= n_nodes)
    guests, homes = region.neighbours[choosers, ranks], np.full(len(choosers), number, np.int32)
    d2, edges = region.distances[choosers] ** 2, (np.arange(len(ranks)), ranks)
    weights = broad_weights(d2)[edges], narrow_weights(d2)[edges]
    return region.guest_homes[guests - n_nodes], names[guests], homes, names[choosers], *weights


def _graph_block(region: LinkedRegion, arrived: Records, narrow: float) -> GraphBlock:
    """Build a region's `GraphBlock` from its own edges, and those that `arrived` from other regions.

    Both ends of a crossing edge sort it by block and name, so they agree on the order of the halo.
    """
    _, chosen_names, chooser_homes, chooser_names, broad_in, narrow_in = arrived
    n_nodes, k = region.neighbours.shape
    node_names, guest_names = np.split(region.names, [n_nodes])

    def nodes_named(names: Array) -> Array:
        return np.minimum(np.searchsorted(node_names, names), n_nodes - 1).astype(np.int32)

    halo = _distinct_pairs(np.r_[region.guest_homes, chooser_homes], np.r_[guest_names, chooser_names])
    guest_columns, chooser_columns = np.split(n_nodes + halo[2], [len(guest_names)])
    sources = np.arange(n_nodes, dtype=np.int32).repeat(k)
    targets = np.r_[np.arange(n_nodes, dtype=np.int32), guest_columns][region.neighbours.ravel()]
    inside, shape = targets < n_nodes, (n_nodes, n_nodes + len(halo[0]))
    reverse = np.r_[targets[inside], nodes_named(chosen_names)], np.r_[sources[inside], chooser_columns]

    walk = sp.csr_array(shape, dtype=np.float32)
    for chance, weigh, incoming in (1 - narrow, broad_weights, broad_in), (narrow, narrow_weights, narrow_in):
        if chance > 0:
            weights = weigh(region.distances**2).ravel()
            chosen = sp.csr_array((weights, (sources, targets)), shape)
            chosen_by = sp.csr_array((np.r_[weights[inside], incoming], reverse), shape)
            walk += np.float32(chance) * stochastic_rows(mutual_weights(chosen, chosen_by))

    listeners, border_names, _ = _distinct_pairs(
        np.r_[halo[0][targets[~inside] - n_nodes], chooser_homes],
        np.r_[node_names[sources[~inside]], chosen_names],
    )
    return GraphBlock(walk, nodes_named(border_names), listeners)


def _distinct_pairs(blocks: Array, names: Array) -> tuple[Array, Array, Array]:
    """Return the distinct pairs of a block and a name, sorted, and each given pair's place among them."""
    order = np.lexsort((names, blocks))
    blocks, names = blocks[order], names[order]
    first = np.ones(len(order), bool)
    first[1:] = (blocks[1:] != blocks[:-1]) | (names[1:] != names[:-1])
    places = np.empty(len(order), np.int32)
    places[order] = np.cumsum(first) - 1
    return blocks[first], names[first], places

"""The neighbour graph of a pool that no task can hold.

The out-of-core search sends the rows to overlapping regions. The rows that are at home in a region become
one block of the graph, so most edges stay inside a block.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.graph.blocked import Graph, GraphBlock
from ecb_dask.algorithms.graph.search.index import Index, Search
from ecb_dask.algorithms.graph.search.regional import plan_regions, route_rows
from ecb_dask.algorithms.graph.search.strategy import region_rows
from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, stochastic_rows
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.kernels.graphs import mutual_weights, rank_weights
from ecb_dask.kernels.neighbors import closest
from ecb_dask.kernels.spill_tree import SpillTree
from ecb_dask.models.stored import stored

MOST_OVERLAP = 3  # copies of a row; a neighbour that is missed is replaced by one nearly as close


@stored("linked-region")
class LinkedRegion:
    """A region's nodes and their neighbours. Repeated rows are one node, named by a hash of their point."""

    rows: Array  # all that are at home here, in order
    nodes: Array  # each one's node
    names: Array  # of the nodes, in order; and then of the guests that they chose
    guest_homes: Array
    neighbours: Array  # nodes × k places in `names`, nearest first

    def __sizeof__(self) -> int:
        """So that Dask knows when to spill it."""
        return sum(array.nbytes for array in vars(self).values())


def plan_pool(points: Rows, search: Search, most_rows: int, executor: Executor) -> SpillTree:
    capacity = min(region_rows(4 * points.n_features, search.k), max(most_rows, 4 * search.k))
    plan = plan_regions(points, search, capacity, executor, MOST_OVERLAP)
    if plan is None:
        raise InputError(f"{points.n_rows:,} rows are too many to divide into regions: lower pool_size")
    return plan.tree


def search_pool(parts: Sequence[Lazy], tree: SpillTree, grid: float, search: Search) -> list[Lazy]:
    """A `LinkedRegion` for each of the tree's regions. Each part begins with row numbers and points."""
    shared = share(tree)
    routed = [task("route", _route, part, shared, grid, search) for part in parts]
    regions = shuffle("route", routed, tree.n_regions)
    return [task("neighbours", _link_region, region, search) for region in regions]


def join_regions(regions: Sequence[Lazy], executor: Executor, batch: int = 1) -> Graph:
    """Tell every node which nodes of other regions chose it, and weigh the edges."""
    crossing = [task("edges", _crossing_edges, region, number) for number, region in enumerate(regions)]
    arrived = shuffle("edges", crossing, len(regions), batch)
    blocks = [task("edges", _graph_block, *pair) for pair in zip(regions, arrived, strict=True)]
    return Graph(executor.persist(blocks, watch=blocks), batch)


def _route(part: Records, tree: SpillTree, grid: float, search: Search) -> Records:
    rows, points = part[:2]
    regions, places, at_home = route_rows(points, rows, tree, search)
    homes = np.empty(len(rows), np.int32)
    homes[places[at_home]] = regions[at_home]
    return regions, homes[places], rows[places], point_names(points, grid)[places], points[places]


def point_names(points: Array, grid: float) -> Array:
    """Equal rows give points that differ by rounding, which the grid takes away."""
    cells = np.round(points / grid).astype(np.float32) + 0
    names = np.zeros(len(points), np.int64)
    for column in cells.view(np.int32).T:
        names = keyed_integers(0, "names", names ^ column)
    return names


def _link_region(region: Records, search: Search) -> LinkedRegion:
    here, homes, rows, names, points = region
    own, guests = np.flatnonzero(homes == here), np.flatnonzero(homes != here)
    own_names, firsts, nodes = np.unique(names[own], return_index=True, return_inverse=True)
    guest_names, first_guests = np.unique(names[guests], return_index=True)
    members = np.r_[own[firsts], guests[first_guests[~np.isin(guest_names, own_names)]]]

    n_nodes, k = len(own_names), min(search.k, len(members) - 1)
    found = np.empty((n_nodes, max(k, 0)), np.int32)
    if found.size:
        index, asking = Index(points[members], search), np.arange(n_nodes)
        found = closest([index.neighbors(index.points[:n_nodes], asking)], k, without=asking)[0]

    used = np.zeros(len(members), bool)
    used[:n_nodes] = used[found] = True
    neighbours = (np.cumsum(used, dtype=np.int32) - 1)[found]
    members = members[used]
    return LinkedRegion(
        rows[own], nodes.astype(np.int32), names[members], homes[members[n_nodes:]], neighbours
    )


def _crossing_edges(region: LinkedRegion, number: int) -> Records:
    """For each edge to a guest: the guest's home and name, the chooser's home and name, and the weight."""
    n_nodes, k = region.neighbours.shape
    choosers, ranks = np.nonzero(region.neighbours >= n_nodes)
    guests = region.neighbours[choosers, ranks]
    homes = np.full(len(guests), number, np.int32)
    names = region.names
    return region.guest_homes[guests - n_nodes], names[guests], homes, names[choosers], rank_weights(k)[ranks]


def _graph_block(region: LinkedRegion, arrived: Records) -> GraphBlock:
    """Both ends of a crossing edge sort it by block and name, so they agree on the order of the halo."""
    _, chosen_names, chooser_homes, chooser_names, chooser_weights = arrived
    n_nodes, k = region.neighbours.shape
    own_names, guest_names = np.split(region.names, [n_nodes])

    def nodes_named(names: Array) -> Array:
        return np.minimum(np.searchsorted(own_names, names), n_nodes - 1).astype(np.int32)

    halo = _distinct_pairs(np.r_[region.guest_homes, chooser_homes], np.r_[guest_names, chooser_names])
    guest_columns, chooser_columns = np.split(n_nodes + halo[2], [len(guest_names)])
    sources = np.arange(n_nodes, dtype=np.int32).repeat(k)
    targets = np.r_[np.arange(n_nodes, dtype=np.int32), guest_columns][region.neighbours.ravel()]
    weights, inside = np.tile(rank_weights(k), n_nodes), targets < n_nodes

    shape = n_nodes, n_nodes + len(halo[0])
    chosen = sp.csr_array((weights, (sources, targets)), shape)
    heard = np.r_[targets[inside], nodes_named(chosen_names)], np.r_[sources[inside], chooser_columns]
    chosen_by = sp.csr_array((np.r_[weights[inside], chooser_weights], heard), shape)

    listeners, border_names, _ = _distinct_pairs(
        np.r_[halo[0][targets[~inside] - n_nodes], chooser_homes],
        np.r_[own_names[sources[~inside]], chosen_names],
    )
    return GraphBlock(
        stochastic_rows(mutual_weights(chosen, chosen_by)), nodes_named(border_names), listeners
    )


def _distinct_pairs(blocks: Array, names: Array) -> tuple[Array, Array, Array]:
    """In order, and each given pair's place among them."""
    order = np.lexsort((names, blocks))
    blocks, names = blocks[order], names[order]
    first = np.ones(len(order), bool)
    first[1:] = (blocks[1:] != blocks[:-1]) | (names[1:] != names[:-1])
    places = np.empty(len(order), np.int32)
    places[order] = np.cumsum(first) - 1
    return blocks[first], names[first], places

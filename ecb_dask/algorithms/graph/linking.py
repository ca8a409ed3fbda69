"""Link each row of the pool to its nearest neighbours.

The pool's sample is one region. A larger pool goes through the out-of-core search, which sends the rows to
overlapping regions. The rows at home in a region become one block of the graph, so most edges stay inside it.
"""

from collections.abc import Sequence

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.graph.edges import LinkedRegion
from ecb_dask.algorithms.graph.pool import Pool, point_names
from ecb_dask.algorithms.graph.search import find_neighbors
from ecb_dask.algorithms.graph.search.index import Index, Search
from ecb_dask.algorithms.graph.search.regional import plan_regions, route_rows
from ecb_dask.algorithms.graph.search.strategy import region_rows
from ecb_dask.algorithms.graph.smoothing import with_smoothed_weights
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.errors import InputError
from ecb_dask.kernels.neighbors import closest
from ecb_dask.kernels.spill_tree import SpillTree
from ecb_dask.models.stored import stored

RECALL = 0.9
LARGE_RECALL = 0.95  # a large pool is linked only where its graph decides the answers
EFFORT = 4096  # comparisons a row
MOST_OVERLAP = 3  # copies of a row; a neighbour that is missed is replaced by one nearly as close
READS = ("structure", "n_neighbors", "neighbor_search", "seed")


@stored("linked-pool")
class LinkedPool:
    blocks: list[Lazy]  # the sample's Neighbourhood, or a LinkedRegion for each region of a large pool


@stage("neighbours", reads=READS)
def link_sample(stages: Stages, embedding: Embedding, pool: Pool, settings: Settings) -> LinkedPool:
    [block], bounds, width = pool.blocks, np.array([0, pool.n_nodes]), embedding.landmarks.shape[1]
    points = Rows.from_chunks([task("neighbours", getattr, block, "points")], bounds, width)
    found = find_neighbors(points, pool_search(pool.n_nodes, settings), stages.executor)
    near = with_smoothed_weights(block, found, pool.n_nodes, wanted=settings.structure == "auto")
    return LinkedPool(stages.keep_blocks([near], watch=found)[0])


def pool_search(n_rows: int, settings: Settings, recall: float = RECALL) -> Search:
    return Search(settings.neighbours, settings.neighbor_search, recall, EFFORT, settings.seed, n_rows)


def plan_pool(points: Rows, search: Search, most_rows: int, executor: Executor) -> SpillTree:
    capacity = min(region_rows(4 * points.n_features, search.k), max(most_rows, 4 * search.k))
    plan = plan_regions(points, search, capacity, executor, MOST_OVERLAP)
    if plan is None:
        raise InputError(f"{points.n_rows:,} rows are too many to divide into regions: lower pool_size")
    return plan.tree


def search_pool(parts: Sequence[Lazy], tree: SpillTree, grid: float, search: Search) -> list[Lazy]:
    """Return a `LinkedRegion` for each of the tree's regions.

    Each part begins with row numbers and points.
    """
    shared = share(tree)
    routed = [task("route", _route, part, shared, grid, search) for part in parts]
    regions = shuffle("route", routed, tree.n_regions)
    return [task("neighbours", _link_region, region, search) for region in regions]


def _route(part: Records, tree: SpillTree, grid: float, search: Search) -> Records:
    rows, points = part[:2]
    regions, places, at_home = route_rows(points, rows, tree, search)
    homes = np.empty(len(rows), np.int32)
    homes[places[at_home]] = regions[at_home]
    return regions, homes[places], rows[places], point_names(points, grid)[places], points[places]


def _link_region(region: Records, search: Search) -> LinkedRegion:
    here, homes, rows, names, points = region
    residents, guests = np.flatnonzero(homes == here), np.flatnonzero(homes != here)
    node_names, firsts, nodes = np.unique(names[residents], return_index=True, return_inverse=True)
    guest_names, first_guests = np.unique(names[guests], return_index=True)
    members = np.r_[residents[firsts], guests[first_guests[~np.isin(guest_names, node_names)]]]

    n_nodes, k = len(node_names), min(search.k, len(members) - 1)
    found, distances = np.empty((n_nodes, max(k, 0)), np.int32), np.empty((n_nodes, max(k, 0)), np.float32)
    if found.size:
        index, asking = Index(points[members], search), np.arange(n_nodes)
        found, distances = closest([index.neighbors(index.points[:n_nodes], asking)], k, without=asking)

    used = np.zeros(len(members), bool)
    used[:n_nodes] = used[found] = True
    neighbours = (np.cumsum(used, dtype=np.int32) - 1)[found]
    names, guest_homes = names[members[used]], homes[members[used][n_nodes:]]
    return LinkedRegion(rows[residents], nodes.astype(np.int32), names, guest_homes, neighbours, distances)

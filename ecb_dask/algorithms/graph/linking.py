"""Link each row of the pool to its nearest neighbours.

The pool's sample is one region. A larger pool goes through the out-of-core search, which sends the rows to
overlapping regions. The rows at home in a region become one block of the graph, so most edges stay inside it.
"""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.graph.edges import LinkedRegion
from ecb_dask.algorithms.graph.parts import PoolParts
from ecb_dask.algorithms.graph.pool import Membership, Pool, PoolBlock, point_names, repeat_grid
from ecb_dask.algorithms.graph.search import find_neighbors
from ecb_dask.algorithms.graph.search.index import Index, Search
from ecb_dask.algorithms.graph.search.regional import plan_regions, route_rows
from ecb_dask.algorithms.graph.search.strategy import region_rows
from ecb_dask.algorithms.graph.smoothing import with_smoothed_weights
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.blocks.shuffle import Records, join, shuffle
from ecb_dask.errors import InputError
from ecb_dask.kernels.neighbors import closest
from ecb_dask.kernels.spill_tree import SpillTree
from ecb_dask.models.stored import stored

RECALL = 0.9
EFFORT = 4096  # comparisons a row
MOST_OVERLAP = 3  # copies of a row; a neighbour that is missed is replaced by one nearly as close
READS = ("n_neighbors", "neighbor_search", "seed")


@stored("linked-pool")
class LinkedPool:
    blocks: list[Lazy]  # the sample's Neighbourhood, or a LinkedRegion for each region of a large pool


@stage("neighbours", reads=("structure", *READS), blocks=True)
def link_sample(stages: Stages, embedding: Embedding, pool: Pool, settings: Settings) -> LinkedPool:
    [block], bounds = pool.blocks, np.array([0, pool.n_nodes])
    points = Rows.from_chunks(
        [task("neighbours", getattr, block, "points")], bounds, embedding.landmarks.shape[1]
    )
    found = find_neighbors(
        points,
        settings.neighbours,
        stages.executor,
        seed=settings.seed,
        search=settings.neighbor_search,
        recall=RECALL,
        effort=EFFORT,
    )
    region = task("neighbours", _sample_region, block, found)
    near = with_smoothed_weights(block, region, pool.n_nodes, wanted=settings.structure == "auto")
    return LinkedPool(stages.keep_blocks([near], watch=found)[0])


def _sample_region(block: PoolBlock, found: list[Records]) -> LinkedRegion:
    return LinkedRegion(block.rows, block.nodes, block.names, np.empty(0, np.int32), *join(found))


@stage("graph", reads=("structure", *READS), blocks=True)
def link_large_pool(
    stages: Stages,
    embedding: Embedding,
    membership: Membership,
    block_rows: int,
    settings: Settings,
    *,
    parts: PoolParts,
) -> LinkedPool:
    """Find the neighbours of a large pool's rows, region by region, with no use of the labels.

    Each region is checkpointed as it is done, and so is the plan that they all follow.
    """
    recall = 1 if settings.neighbor_search == "exact" else RECALL
    search = Search(
        settings.neighbours, settings.neighbor_search, recall, EFFORT, settings.seed, membership.size
    )
    plan = stages.recall(f"{stages.key}-plan")
    if plan is None:
        plan = astuple(plan_pool(parts.points(), search, block_rows, stages.executor))
        stages.keep(f"{stages.key}-plan", plan)
    regions = search_pool(parts.parts, SpillTree.from_tuple(plan), repeat_grid(embedding.landmarks), search)
    return LinkedPool(stages.keep_blocks(regions, watch=regions)[0])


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
    members = members[used]
    return LinkedRegion(
        rows[residents],
        nodes.astype(np.int32),
        names[members],
        homes[members[n_nodes:]],
        neighbours,
        distances,
    )

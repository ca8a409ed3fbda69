"""Extend the pool beyond the sample that the views were weighed on, where the labels call for that."""

from dataclasses import astuple

from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.linking import (
    LARGE_RECALL,
    READS,
    LinkedPool,
    plan_pool,
    pool_search,
    search_pool,
)
from ecb_dask.algorithms.graph.parts import WholePool
from ecb_dask.algorithms.graph.pool import Membership, repeat_grid
from ecb_dask.algorithms.settings import AUTO_POOL_ROWS, Settings, rows_for_scores
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.structure import Structure
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Rows, task
from ecb_dask.kernels.spill_tree import SpillTree

PART_ROWS = 2**16


def extend_pool(
    stages: Stages, rows: Rows, structure: Structure, initial: InitialModel, settings: Settings
) -> WholePool:
    n_sampled, block_rows = structure.pool.membership.size, rows_for_scores(initial.labels.n_classes)
    size, limit = pool_size(rows, n_sampled, initial, settings)
    membership, part_rows = Membership(rows.n_rows, size, settings.seed), min(PART_ROWS, block_rows // 2)
    pool = WholePool(rows, structure, membership, limit, initial.scorer, part_rows, stages.executor)
    if size <= min(n_sampled, block_rows):
        stages.keys.add("graph-")  # Other labels may want a stored graph again.
        pool.regions = [task("edges", getattr, *structure.graph.blocks, "region")]
    else:
        pool.regions = link_large_pool(stages, pool, block_rows, settings).blocks
    return pool


@stage("graph", reads=READS)
def link_large_pool(stages: Stages, pool: WholePool, block_rows: int, settings: Settings) -> LinkedPool:
    """Find the neighbours of a large pool's rows, region by region, with no use of the labels.

    Each region is checkpointed as it is done, and so is the plan that they all follow.
    """
    search = pool_search(pool.size, settings, LARGE_RECALL)
    grid = repeat_grid(pool.structure.embedding.landmarks)
    plan = stages.recall(f"{stages.key}-plan")
    if plan is None:
        plan = astuple(plan_pool(pool.points(), search, block_rows, stages.executor))
        stages.keep(f"{stages.key}-plan", plan)
    regions = search_pool(pool.parts, SpillTree.from_tuple(plan), grid, search)
    return LinkedPool(stages.keep_blocks(regions, watch=regions)[0])


def pool_size(rows: Rows, n_sampled: int, initial: InitialModel, settings: Settings) -> tuple[int, str]:
    """Return how many rows to link, and why no more."""
    size = settings.pool_rows(rows.n_rows)
    if size > n_sampled and (reason := _not_worth_it(initial, settings)):
        return n_sampled, reason
    if size == rows.n_rows:
        return size, "there are no more"
    if settings.pool_size == "auto":
        return size, f'pool_size="auto" stops at {AUTO_POOL_ROWS:,}, and None takes every row'
    return size, "pool_size was reached"


def _not_worth_it(initial: InitialModel, settings: Settings) -> str:
    """Return the reason not to extend the pool, or "" if there is none."""
    assessment = initial.assessment
    if settings.pool_size != "auto":
        return "" if initial.follows_graph else "the labels give the graph no weight"
    if assessment.estimated_error < TUNING.error_worth_removing:
        return "the labels show no error left to remove"
    if not initial.labels.tell_shares:
        return "there are under two labels a class, too few to guide a larger graph"
    leads = assessment.graph_weight >= TUNING.leading_graph_weight
    if not (leads and assessment.estimated_error < assessment.supervised_error):
        return "the labels do not bear a larger graph out"
    return ""

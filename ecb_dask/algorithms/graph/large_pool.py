"""Extend the pool beyond the sample that the views were weighed on, where the labels call for that."""

from typing import NamedTuple

from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.linking import link_large_pool
from ecb_dask.algorithms.graph.parts import PoolParts
from ecb_dask.algorithms.graph.pool import Membership
from ecb_dask.algorithms.settings import AUTO_POOL_ROWS, Settings, rows_for_scores
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.structure import Structure
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Lazy, Rows, task

PART_ROWS = 2**16


class WholePool(NamedTuple):
    """All rows that the graph links. A small pool is a graph of one block."""

    size: int
    limit: str  # why it has no more rows
    parts: PoolParts
    regions: list[Lazy]  # of LinkedRegion

    @property
    def identity(self) -> tuple:
        """The values that stand for this pool in a checkpoint's key."""
        return self.size, self.limit


def extend_pool(
    stages: Stages, rows: Rows, structure: Structure, initial: InitialModel, settings: Settings
) -> WholePool:
    embedding, sample, [near] = structure.embedding, structure.pool, structure.graph.blocks
    size, limit = pool_size(rows, sample.membership.size, initial, settings)
    membership, block_rows = (
        Membership(rows.n_rows, size, settings.seed),
        rows_for_scores(initial.labels.n_classes),
    )
    part_rows = min(PART_ROWS, block_rows // 2)
    parts = PoolParts(rows, embedding, sample, near, membership, initial.scorer, part_rows, stages.executor)
    if size <= min(sample.membership.size, block_rows):
        stages.keys.add("graph-")  # Other labels may want a stored graph again.
        return WholePool(size, limit, parts, [task("edges", getattr, near, "region")])
    return WholePool(
        size,
        limit,
        parts,
        link_large_pool(stages, embedding, membership, block_rows, settings, parts=parts).blocks,
    )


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

"""A pool beyond the sample that the views are weighed on: whether to have one, its graph, and its answers."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.coarse import propagate_coarsely
from ecb_dask.algorithms.graph.linking import LinkedRegion, join_regions, plan_pool, point_names, search_pool
from ecb_dask.algorithms.graph.links import pool_search
from ecb_dask.algorithms.graph.parts import Part, PoolParts
from ecb_dask.algorithms.graph.pool import Membership, repeat_grid
from ecb_dask.algorithms.graph.propagation import Clamps, Schedule
from ecb_dask.algorithms.settings import AUTO_POOL_ROWS, SAMPLED_POOL_ROWS, Settings, rows_for_scores
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.structure import Structure
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Lazy, Rows, share, single_thread, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.inference.answers import AnsweredRows, GraphAnswers
from ecb_dask.kernels.arrays import Array, stochastic_rows
from ecb_dask.kernels.loss import share_offsets, softmax
from ecb_dask.kernels.spill_tree import SpillTree
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.scorers import log_scores
from ecb_dask.models.stored import stored

PART_ROWS = 2**16
BATCH_CLASSES = 80  # blocks × classes, whose scores pass through one task of a shuffle


@stored("large-graph")
class LargeGraph:
    blocks: list[Lazy]  # of LinkedRegion


class LargePool(NamedTuple):
    """`parts` and `answers` are None where the sample is the whole pool."""

    size: int
    limit: str  # why it has no more rows
    parts: PoolParts | None = None
    answers: GraphAnswers | None = None

    @property
    def identity(self) -> tuple:
        """What stands for it in a checkpoint's key."""
        return self.size, self.limit, self.answers


def extend_pool(
    stages: Stages, rows: Rows, structure: Structure, initial: InitialModel, settings: Settings
) -> LargePool:
    """Link the pool's rows in one graph, and spread the initial model's probabilities along it."""
    embedding, n_sampled, n_classes = (
        structure.embedding,
        structure.pool.membership.size,
        initial.labels.n_classes,
    )
    size, limit = pool_size(rows, n_sampled, initial, settings)
    if size == n_sampled:
        stages.keys.add("graph-")  # Other labels may want a stored graph again.
        return LargePool(size, limit)
    membership, block_rows = Membership(rows.n_rows, size, settings.seed), rows_for_scores(n_classes)
    part_rows = min(PART_ROWS, block_rows // 2)
    parts = PoolParts(rows, embedding, membership, initial.blend, n_classes, part_rows, stages.executor)
    graph = link_large_pool(stages, embedding, membership, block_rows, settings, parts=parts)
    return LargePool(
        size, limit, parts, answer_pool(stages, embedding, graph, initial, settings, parts=parts)
    )


def kept_answers(
    stages: Stages, embedding: Embedding, pool: LargePool, model: ECBModel, settings: Settings
) -> GraphAnswers | None:
    """For the fitted rows, in place of the model's own scores, and calibrated as those are."""
    answers = pool.answers
    if answers is None or pool.size <= SAMPLED_POOL_ROWS:  # A pool may be large only for its many classes.
        return None
    if settings.class_prior is None:
        return answers
    # The model's offsets were fitted to its own scores, and would give these other shares.
    sampled = [
        task("answers", _every, block, pool.size // TUNING.reference_rows + 1) for block in answers.blocks
    ]
    sample = np.concatenate(stages.executor.compute(sampled))
    with single_thread():
        shares = softmax(model.calibrated(model.scores(embedding.inputs(embedding.features)))).mean(axis=0)
        offsets = share_offsets(model.calibrated(log_scores(sample)), shares) / model.inverse_temperature
    return replace(
        answers, blocks=[task("answers", _with_offsets, block, offsets) for block in answers.blocks]
    )


def _every(answered: AnsweredRows, step: int) -> Array:
    return answered.proba[::step]


def _with_offsets(answered: AnsweredRows, offsets: Array) -> AnsweredRows:
    return replace(answered, offsets=offsets)


def pool_size(rows: Rows, n_sampled: int, initial: InitialModel, settings: Settings) -> tuple[int, str]:
    """How many rows to link, and why no more."""
    size = settings.pool_rows(rows.n_rows)
    if (
        settings.pool_size == "auto"
        and size > n_sampled
        and (reason := _not_worth_it(rows, initial, settings))
    ):
        return n_sampled, reason
    if size == rows.n_rows:
        return size, "there are no more"
    if settings.pool_size == "auto":
        return size, f'pool_size="auto" stops at {AUTO_POOL_ROWS:,}, and None takes every row'
    return size, "pool_size was reached"


def _not_worth_it(rows: Rows, initial: InitialModel, settings: Settings) -> str:
    assessment: Assessment = initial.assessment
    if settings.structure != "auto":
        return "with the thesis's structure, the labels do not weigh the graph"
    if rows.grid is not None:
        return "an image's pixels learn more from those around them than from a larger graph"
    if assessment.estimated_error < TUNING.error_worth_removing:
        return "the labels show no error left to remove"
    if not initial.labels.tell_shares:
        return "there are under two labels a class, too few to guide a larger graph"
    leads = assessment.graph_weight >= TUNING.leading_graph_weight
    if not (leads and assessment.estimated_error < assessment.supervised_error):
        return "the labels do not bear a larger graph out"
    return ""


@stage("graph", reads=("structure", "n_neighbors", "neighbor_search", "seed"), blocks=LinkedRegion)
def link_large_pool(
    stages: Stages,
    embedding: Embedding,
    membership: Membership,
    block_rows: int,
    settings: Settings,
    *,
    parts: PoolParts,
) -> LargeGraph:
    """It needs no labels. Each region is kept as it is done, and so is the plan that they all follow."""
    search = pool_search(settings, membership.size)
    plan = stages.recall(f"{stages.key}-plan")
    if plan is None:
        plan = astuple(plan_pool(parts.points(), search, block_rows, stages.executor))
        stages.keep(f"{stages.key}-plan", plan)
    regions = search_pool(parts.parts, SpillTree.from_tuple(plan), repeat_grid(embedding.landmarks), search)
    return LargeGraph(stages.keep_blocks(LinkedRegion, regions, watch=regions)[0])


@stage("propagation", reads=("class_prior", "seed"), blocks=AnsweredRows)
def answer_pool(
    stages: Stages,
    embedding: Embedding,
    linked: LargeGraph,
    initial: InitialModel,
    settings: Settings,
    *,
    parts: PoolParts,
) -> GraphAnswers:
    """Coarse to fine: far along the groups' graph, and then a few steps along the rows' own."""
    executor, labels, regions = stages.executor, initial.labels, linked.blocks
    attached = share(replace(labels, rows=parts.attach(labels.rows, initial.points)))
    names = share(point_names(initial.points, repeat_grid(embedding.landmarks)))
    clamps = executor.persist([task("labels", _clamps, region, attached, names) for region in regions])
    batch = max(
        BATCH_CLASSES // max(labels.n_classes, settings.neighbours), 1
    )  # an edge weighs as a score does
    priors = _priors(regions, parts, _class_factors(embedding, initial, settings), batch)
    priors = executor.part(0, 0.1).persist(priors, watch=priors)
    graph = join_regions(regions, executor.part(0.1, 0.2), batch)

    weight = initial.assessment.graph_weight if labels.tell_shares else 0
    steps = round(TUNING.propagation_steps * weight)
    fine = Schedule(steps, min((1 - weight) ** 2, 0.99), TUNING.sharpening * weight)
    coarse, n_groups = fine._replace(steps=2 * steps), min(TUNING.groups, rows_for_scores(labels.n_classes))
    spread = propagate_coarsely(
        graph, priors, clamps, coarse, n_groups, settings.seed, executor.part(0.3, 0.2)
    )
    spread = graph.propagate(priors, clamps, fine, spread if steps else priors, executor.part(0.5, 0.5))

    bounds = share(parts.bounds)
    sent = [task("answers", _by_part, *pair, bounds) for pair in zip(regions, spread, strict=True)]
    answers = [task("answers", _in_order, own) for own in shuffle("answers", sent, len(parts.parts), batch)]
    return GraphAnswers(stages.keep_blocks(AnsweredRows, answers)[0], parts.bounds)


def _class_factors(embedding: Embedding, initial: InitialModel, settings: Settings) -> Array:
    """What makes the initial model's probabilities meet `class_prior`."""
    if settings.class_prior is None:
        return np.ones(initial.labels.n_classes, np.float32)
    scores = initial.blend.scores(embedding.inputs(embedding.features))
    return np.exp(share_offsets(scores, settings.class_prior))


def _clamps(region: LinkedRegion, labels: Labels, names: Array) -> Clamps:
    """A row that repeats very often is a node of several regions, and its label holds in each."""
    own_names = region.names[: len(region.neighbours)]
    here = np.isin(labels.rows, region.rows)
    repeated = np.isin(names, own_names) & ~here
    nodes = np.r_[
        region.nodes[np.searchsorted(region.rows, labels.rows[here])],
        np.searchsorted(own_names, names[repeated]),
    ]
    return Clamps.of(nodes, np.r_[labels.codes[here], labels.codes[repeated]], labels.n_classes)


def _priors(regions: Sequence[Lazy], parts: PoolParts, factors: Array, batch: int) -> list[Lazy]:
    """Each region asks the parts for the initial model's probabilities at its nodes."""
    bounds = share(parts.bounds)
    requests = [task("priors", _requests, region, i, bounds) for i, region in enumerate(regions)]
    asked = zip(parts.parts, shuffle("priors", requests, len(parts.parts), batch), strict=True)
    replies = [task("priors", _replies, *pair, factors) for pair in asked]
    return [task("priors", _by_node, own) for own in shuffle("priors", replies, len(regions), batch)]


def _part_of(rows: Array, bounds: Array) -> Array:
    return np.searchsorted(bounds, rows, "right").astype(np.int32) - 1


def _requests(region: LinkedRegion, number: int, bounds: Array) -> Records:
    nodes, firsts = np.unique(region.nodes, return_index=True)
    rows = region.rows[firsts]
    return _part_of(rows, bounds), rows, np.full(len(rows), number, np.int32), nodes


def _replies(part: Part, requests: Records, factors: Array) -> Records:
    _, rows, regions, nodes = requests
    proba = part.proba[np.searchsorted(part.rows, rows)]
    return regions, nodes, stochastic_rows(proba * factors)


def _by_node(replies: Records) -> Array:
    _, nodes, proba = replies
    return proba[np.argsort(nodes)]


def _by_part(region: LinkedRegion, spread: Array, bounds: Array) -> Records:
    return _part_of(region.rows, bounds), region.rows, spread[region.nodes]


def _in_order(answers: Records) -> AnsweredRows:
    _, rows, proba = answers
    order = np.argsort(rows)
    return AnsweredRows(rows[order], proba[order])

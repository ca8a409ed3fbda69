"""Answer the pool's rows, by propagating the initial model's probabilities along the graph."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.blocked import Graph
from ecb_dask.algorithms.graph.coarse import propagate_coarsely
from ecb_dask.algorithms.graph.edges import LinkedRegion, join_regions
from ecb_dask.algorithms.graph.parts import Part, WholePool
from ecb_dask.algorithms.graph.pool import point_names, repeat_grid
from ecb_dask.algorithms.graph.propagation import Clamps, Schedule
from ecb_dask.algorithms.settings import Settings, rows_for_scores
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Lazy, share, task, tree_reduce
from ecb_dask.blocks.shuffle import Records, join, shuffle
from ecb_dask.inference.answers import AnsweredRows
from ecb_dask.kernels.arrays import Array, is_among, stochastic_rows
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.kernels.loss import share_offsets
from ecb_dask.models.labels import Labels
from ecb_dask.models.stored import stored

BATCH_CLASSES = 80  # blocks × classes, whose scores pass through one task of a shuffle


@stored("propagated")
class Propagated:
    blocks: list[Lazy]  # an AnsweredRows for each of the pool's parts; none if the graph has no weight
    before: Array  # the probabilities of a uniform sample of the pool's unlabelled rows
    after: Array


@stage("propagation", reads=("class_prior", "seed"))
def propagate_labels(
    stages: Stages, labels: Labels, initial: InitialModel, pool: WholePool, settings: Settings
) -> Propagated:
    """Propagate the initial model's probabilities and the labels along the pool's graph.

    They first go far along a graph of groups of nodes, and then a few steps along the nodes' own.
    """
    if not initial.follows_graph:
        return Propagated([], np.empty(0), np.empty(0))
    executor, embedding, regions = stages.executor, pool.structure.embedding, pool.regions
    batch = max(BATCH_CLASSES // max(labels.n_classes, 10), 1)  # ten edges weigh as ten scores do
    graph = Graph(pool.read(also=join_regions(regions, initial.narrow_share, batch)), batch)
    given, bounds = share(labels), share(pool.bounds)
    attached = share(replace(initial.labels, rows=pool.attach(initial.labels.rows, initial.points)))
    names = share(point_names(initial.points, repeat_grid(embedding.landmarks)))
    clamps = [task("labels", _clamps, region, given, attached, names) for region in regions]
    priors = _priors(pool, bounds, _class_factors(embedding, initial, settings), batch)
    ready = executor.part(0.2, 0.1).persist([*clamps, *priors], watch=priors)
    clamps, priors = ready[: len(regions)], ready[len(regions) :]

    fine = Schedule.for_graph_weight(initial.assessment.graph_weight if labels.tell_shares else 0)
    spread = priors
    if fine.steps:
        most = min(TUNING.groups, rows_for_scores(labels.n_classes))
        n_groups = min(max(pool.size // 4, 2 * TUNING.exact_rows), most)
        coarse, seed = fine._replace(steps=2 * fine.steps), settings.seed
        spread = propagate_coarsely(graph, priors, clamps, coarse, n_groups, seed, executor.part(0.3, 0.2))
        spread = graph.propagate(priors, clamps, fine, spread, executor.part(0.5, 0.5))

    by_region = zip(regions, spread, priors, clamps, strict=True)
    sent = [task("answers", _by_part, *region, bounds) for region in by_region]
    answers = [task("answers", _in_order, part) for part in shuffle("answers", sent, len(pool.parts), batch)]
    every = -(-pool.size // TUNING.reference_rows)
    drawn = [task("answers", _draw, *pair, given, every) for pair in zip(pool.parts, answers, strict=True)]
    blocks, [sample] = stages.keep_blocks(answers, [tree_reduce("answers", join, drawn)])
    return Propagated(blocks, *sample)


def _class_factors(embedding: Embedding, initial: InitialModel, settings: Settings) -> Array:
    """Return the factors that make the initial model's probabilities meet `class_prior`."""
    if settings.class_prior is None:
        return np.ones(initial.labels.n_classes, np.float32)
    scores = initial.scorer.blend.scores(embedding.inputs(embedding.features))
    return np.exp(share_offsets(scores, settings.class_prior))


def _clamps(region: LinkedRegion, labels: Labels, attached: Labels, names: Array) -> Clamps:
    """Return the region's nodes that hold a label.

    A label holds at its own row, and an `attached` one at the pool's nearest row. `names` has the node names
    of the attached labels, since a row that repeats very often is a node of several regions.
    """
    node_names = region.names[: len(region.neighbours)]
    here, near = (is_among(source.rows, region.rows) for source in (labels, attached))
    repeated = is_among(names, node_names) & ~near
    rows = np.r_[labels.rows[here], attached.rows[near]]
    nodes = np.r_[
        region.nodes[np.searchsorted(region.rows, rows)], np.searchsorted(node_names, names[repeated])
    ]
    codes = np.r_[labels.codes[here], attached.codes[near], attached.codes[repeated]]
    return Clamps.of(nodes, codes, labels.n_classes)


def _priors(pool: WholePool, bounds: Lazy, factors: Array, batch: int) -> list[Lazy]:
    """Fetch, from the pool's parts, the initial model's probabilities at each region's nodes."""
    regions, parts = pool.regions, pool.parts
    requests = [task("priors", _requests, region, i, bounds) for i, region in enumerate(regions)]
    asked = zip(parts, shuffle("priors", requests, len(parts), batch), strict=True)
    replies = [task("priors", _replies, *pair, factors) for pair in asked]
    return [task("priors", _by_node, records) for records in shuffle("priors", replies, len(regions), batch)]


def _part_of(rows: Array, bounds: Array) -> Array:
    return np.searchsorted(bounds, rows, "right").astype(np.int32) - 1


def _requests(region: LinkedRegion, number: int, bounds: Array) -> Records:
    nodes, firsts = np.unique(region.nodes, return_index=True)
    rows = region.rows[firsts]
    return _part_of(rows, bounds), rows, np.full(len(rows), number, np.int32), nodes


def _replies(part: Part, requests: Records, factors: Array) -> Records:
    _, rows, regions, nodes = requests
    proba = part.start[np.searchsorted(part.rows, rows)]
    return regions, nodes, stochastic_rows(proba * factors)


def _by_node(replies: Records) -> Array:
    _, nodes, proba = replies
    return proba[np.argsort(nodes)]


def _by_part(region: LinkedRegion, spread: Array, prior: Array, clamps: Clamps, bounds: Array) -> Records:
    """Address a region's answers to the pool's parts.

    The initial model answers a label's node, which may stand for a repeat or a neighbour too.
    """
    spread = spread.copy()
    spread[clamps.nodes] = prior[clamps.nodes]
    return _part_of(region.rows, bounds), region.rows, spread[region.nodes]


def _in_order(answers: Records) -> AnsweredRows:
    _, rows, proba = answers
    order = np.argsort(rows)
    return AnsweredRows(rows[order], proba[order])


def _draw(part: Part, answered: AnsweredRows, labels: Labels, every: int) -> Records:
    drawn = (keyed_integers(0, "answers", part.rows) % every == 0) & ~np.isin(part.rows, labels.rows)
    return part.start[drawn], answered.proba[drawn]

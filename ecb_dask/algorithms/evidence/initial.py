"""The initial model: the views as the labels weigh them, or the thesis's first pseudo-labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.boosting.rounds import PRETRAINING_STEPS, train_network
from ecb_dask.algorithms.evidence.belief import Belief
from ecb_dask.algorithms.evidence.reach import label_distances, unlike_share
from ecb_dask.algorithms.evidence.weights import Weighing, weigh
from ecb_dask.algorithms.graph.pool import PoolBlock
from ecb_dask.algorithms.labelled import LabelledSet, labelled_set, thin_labels
from ecb_dask.algorithms.settings import MAX_FITTED_LABELS, SAMPLE_BYTES, Settings, rows_within
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.structure import Structure
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views import Candidates, View
from ecb_dask.blocks import Rows, share, task
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.loss import loss_weights
from ecb_dask.kernels.penalties import first_labels
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.labels import Labels
from ecb_dask.models.landmarks import Clusters
from ecb_dask.models.novelty import Novelty
from ecb_dask.models.scorers import Blend, LandmarkTable, Scorer, mixed
from ecb_dask.models.stored import stored


@stored("initial-model")
class InitialModel:
    blend: Blend
    on_graph: tuple[Scorer | None, ...]  # for each of its scorers, a better one for rows of the pool
    edge_weights: dict[str, float]  # the weight of the views that rest on each kind of edge
    novelty: Novelty
    belief: Belief
    assessment: Assessment
    labels: Labels
    points: Array  # of the labelled rows
    scores: Array


@stage("evidence", reads=("structure", "sample_size", "n_centers", "unlabelled_weight", "seed"))
def fit_initial_model(
    stages: Stages, rows: Rows, labels: Labels, structure: Structure, settings: Settings
) -> InitialModel:
    labels = thin_labels(labels, rows_within(rows, MAX_FITTED_LABELS, 2 * SAMPLE_BYTES), settings.seed)
    block, near = structure.pool.blocks[0], structure.graph.blocks[0]
    raw = rows.take("labelled-rows", labels.rows)
    given = task(
        "labelled-rows",
        labelled_set,
        raw,
        labels,
        structure.embedding,
        structure.clustering.anchors,
        structure.clustering.smoothed_reference,
        block,
        near,
        settings.seed,
    )
    views = (*structure.views, *structure.clustering.mixtures)
    fits = [task("fit-view", view.fit, given) for view in views]
    if settings.structure == "auto":
        initial = task("evidence", from_views, views, fits, given)
    else:
        clusters = share(structure.clustering.spectral)
        initial = task("train-rbfn", from_clusters, views, fits, given, block, clusters, settings)
    return stages.executor.compute([initial], watch=fits)[0]


def from_views(views: Sequence[View], fits: Sequence[Candidates], given: LabelledSet) -> InitialModel:
    weighing = weigh(views, fits, given)
    by_name: Counter = Counter()
    by_edges: Counter = Counter()
    for view, weight in zip(views, np.bincount(weighing.views, weighing.weights).tolist(), strict=True):
        by_name[view.name] += weight
        if view.edges:
            by_edges[view.edges] += weight
    graph_weight = (1 - TUNING.negligible) * by_edges.total()  # the views always keep some say

    blend, on_graph, belief = _blend(fits, weighing, given)
    assessment = _assess(belief, weighing.held_out, dict(by_name), graph_weight, views, fits, given)
    return _initial_model(blend, on_graph, dict(by_edges), belief, assessment, given)


def _blend(
    fits: Sequence[Candidates], weighing: Weighing, given: LabelledSet
) -> tuple[Blend, tuple[Scorer | None, ...], Belief]:
    used = np.unique(weighing.views[weighing.weights > 0])
    scorers = tuple(_members(fits[i].scorer, weighing, i) for i in used)
    shares = tuple(weighing.weights[(weighing.views == i) & (weighing.weights > 0)] for i in used)
    on_graph = tuple((own := fits[i].on_graph) and _members(own, weighing, i) for i in used)
    on_reference = np.zeros((len(given.unlabelled), given.labels.n_classes), np.float32)
    for scorer, table, weights in zip(scorers, on_graph, shares, strict=True):
        # As the held-out labels were scored: on the graph, where a view has one.
        scores = (
            table.outputs(given.smoothed_reference)
            if isinstance(table, LandmarkTable)
            else scorer.scores(given.reference)
        )
        on_reference += mixed(scores, weights)
    return Blend(scorers, shares), on_graph, Belief.of(weighing.held_out, on_reference, given)


def _members(scorer: Scorer, weighing: Weighing, view: int) -> Scorer:
    """The scorer of those of a view's candidates that have weight, each at its temperature."""
    own, n_classes = weighing.views == view, weighing.held_out.shape[1]
    kept = np.repeat(weighing.weights[own] > 0, n_classes)
    return scorer.picked(np.flatnonzero(kept), np.repeat(weighing.inverse_temperatures[own], n_classes)[kept])


def from_clusters(
    views: Sequence[View],
    fits: Sequence[Candidates],
    given: LabelledSet,
    block: PoolBlock,
    clusters: Clusters,
    settings: Settings,
) -> InitialModel:
    """Algorithm 4, lines 1 to 4: a network trained on the labels of each row's cluster."""
    rng = generator(settings.seed, "start")
    unlabelled = np.flatnonzero(~np.isin(block.rows, given.labels.rows))
    drawn = rng.permutation(unlabelled)[: settings.sample_size]
    Q, labelled = clusters.memberships(block.weights[drawn]), clusters.memberships(given.inputs.weights)
    targets = np.vstack([given.targets, first_labels(Q, labelled, given.targets)])
    weights = loss_weights(Q.max(axis=1), len(labelled), settings.unlabelled_weight or 1)
    points = np.vstack([given.inputs.points, block.points[drawn]])
    network = train_network(points, targets, weights, settings.n_centers, PRETRAINING_STEPS, rng)

    held_out = first_labels(labelled[: given.n_judged], labelled, given.targets, folds=given.units)
    on_reference = first_labels(clusters.memberships(given.reference.weights), labelled, given.targets)
    belief = Belief.of(held_out, on_reference, given)
    assessment = _assess(belief, held_out, {"cluster": 1.0}, 1.0, views, fits, given)
    return _initial_model(
        Blend((network,), (np.ones(1),)), (None,), {"clusters": 1.0}, belief, assessment, given
    )


def _assess(
    belief: Belief,
    held_out: Array,
    weights: dict[str, float],
    graph_weight: float,
    views: Sequence[View],
    fits: Sequence[Candidates],
    given: LabelledSet,
) -> Assessment:
    supervised = [fit for view, fit in zip(views, fits, strict=True) if view.supervised]
    alone = _blend(supervised, weigh([view for view in views if view.supervised], supervised, given), given)[
        2
    ]
    by_row = np.argsort(given.labels.rows[: given.n_judged])
    assessment = Assessment(
        estimated_error=np.nan,
        error_interval=(0, 1),
        supervised_error=np.nan,
        view_weights=weights,
        judged=given.labels.subset(by_row),
        held_out=held_out[by_row],
        graph_weight=graph_weight,
        unlike_share=unlike_share(given),
    )
    supervised_error = alone.assessed(assessment, Settings()).estimated_error
    return belief.assessed(replace(assessment, supervised_error=supervised_error), Settings())


def _initial_model(
    blend: Blend,
    on_graph: tuple[Scorer | None, ...],
    edge_weights: dict[str, float],
    belief: Belief,
    assessment: Assessment,
    given: LabelledSet,
) -> InitialModel:
    novelty = Novelty.learn(given.reference, given.inputs, label_distances(given))
    labelled = given.labels, given.inputs.points, blend.scores(given.inputs)
    return InitialModel(blend, on_graph, edge_weights, novelty, belief, assessment, *labelled)

"""The initial model: the views, fitted to the labels and weighed by them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.evidence.belief import Belief
from ecb_dask.algorithms.evidence.reach import label_distances, unlike_share
from ecb_dask.algorithms.evidence.weights import Weighing, weigh
from ecb_dask.algorithms.graph.parts import PoolScorer
from ecb_dask.algorithms.labelled import LabelledSet, batches_to_hold_out, labelled_set, read_labelled
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.structure import Structure
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views import Candidates, View, local_views
from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.labels import Labels
from ecb_dask.models.novelty import Novelty
from ecb_dask.models.scorers import Blend, LandmarkTable, Scorer, mixed
from ecb_dask.models.stored import stored


@stored("initial-model")
class InitialModel:
    scorer: PoolScorer
    narrow_share: float  # of the graph's weight, that is owed to views on its narrow edges
    novelty: Novelty
    belief: Belief
    assessment: Assessment
    labels: Labels  # those of the labelled set
    points: Array  # of their rows
    scores: Array

    @property
    def follows_graph(self) -> bool:
        return self.assessment.graph_weight >= TUNING.least_graph_weight


@stage("evidence", reads=("seed",))
def weigh_views(
    stages: Stages, rows: Rows, labels: Labels, structure: Structure, settings: Settings
) -> InitialModel:
    given, views, fits = fit_views(rows, labels, structure, settings.seed, stages.executor)
    return stages.executor.compute([task("evidence", from_views, views, fits, given)], watch=fits)[0]


def fit_views(
    rows: Rows, labels: Labels, structure: Structure, seed: int, executor: Executor
) -> tuple[Lazy, list[Lazy], list[Lazy]]:
    """The `LabelledSet`, every `View`, and the `Candidates` of each."""
    embedding, clustering = share(structure.embedding), structure.clustering
    anchors, sample = share(clustering.anchors), (*structure.pool.blocks, *structure.graph.blocks)
    if (batches := batches_to_hold_out(rows, labels, executor)) is not None:
        labels = replace(labels, groups=batches)
    thinned, raw, placed = read_labelled(rows, labels, embedding, anchors, seed)
    given = task(
        "labelled-rows",
        labelled_set,
        raw,
        thinned,
        embedding,
        anchors,
        clustering.smoothed_reference,
        *sample,
        seed,
        batches is not None,
    )
    views = [share(view, "fit-view") for view in (*structure.views, *clustering.mixtures)]
    views += local_views(labels, placed, given)
    return given, views, [task("fit-view", _fit_view, view, given) for view in views]


def _fit_view(view: View, given: LabelledSet) -> Candidates:
    return view.fit(given)


def from_views(views: Sequence[View], fits: Sequence[Candidates], given: LabelledSet) -> InitialModel:
    weighing = weigh(views, fits, given)
    by_name: Counter = Counter()
    by_edges: Counter = Counter()
    for view, weight in zip(views, np.bincount(weighing.views, weighing.weights).tolist(), strict=True):
        by_name[view.name] += weight
        if view.edges:
            by_edges[view.edges] += weight
    graph_weight = (1 - TUNING.negligible) * by_edges.total()  # the views always keep some say

    scorer, belief = _blend(fits, weighing, given)
    assessment = assess(belief, weighing.held_out, dict(by_name), graph_weight, views, fits, given)
    return initial_model(scorer, by_edges["narrow"] / (by_edges.total() or 1), belief, assessment, given)


def _blend(fits: Sequence[Candidates], weighing: Weighing, given: LabelledSet) -> tuple[PoolScorer, Belief]:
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
    blended = PoolScorer(Blend(scorers, shares), on_graph, given.labels.n_classes)
    return blended, Belief.of(weighing.held_out, on_reference, given, weighing.unseen_disagreement)


def _members(scorer: Scorer, weighing: Weighing, view: int) -> Scorer:
    """The scorer of those of a view's candidates that have weight, each at its temperature."""
    own, n_classes = weighing.views == view, weighing.held_out.shape[1]
    kept = np.repeat(weighing.weights[own] > 0, n_classes)
    return scorer.picked(np.flatnonzero(kept), np.repeat(weighing.inverse_temperatures[own], n_classes)[kept])


def assess(
    belief: Belief,
    held_out: Array,
    weights: dict[str, float],
    graph_weight: float,
    views: Sequence[View],
    fits: Sequence[Candidates],
    given: LabelledSet,
) -> Assessment:
    supervised = [fit for view, fit in zip(views, fits, strict=True) if view.supervised]
    _, alone = _blend(
        supervised, weigh([view for view in views if view.supervised], supervised, given), given
    )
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


def initial_model(
    scorer: PoolScorer, narrow_share: float, belief: Belief, assessment: Assessment, given: LabelledSet
) -> InitialModel:
    novelty = Novelty.learn(given.reference, given.inputs, label_distances(given))
    labelled = given.labels, given.inputs.points, scorer.blend.scores(given.inputs)
    return InitialModel(scorer, narrow_share, novelty, belief, assessment, *labelled)

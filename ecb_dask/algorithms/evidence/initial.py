"""The initial model: the views, fitted to the labels and weighed by them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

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
from ecb_dask.models.scorers import Blend, mixed
from ecb_dask.models.stored import stored
from ecb_dask.models.usual import UsualRows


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


class Blended(NamedTuple):
    """A model, and what its held-out labels say of it."""

    scorer: PoolScorer
    belief: Belief
    held_out: Array  # each judged label's probabilities
    view_weights: dict[str, float]
    graph_weight: float
    narrow_share: float = 0


@stage("evidence", reads=("seed",))
def weigh_views(
    stages: Stages, rows: Rows, labels: Labels, structure: Structure, settings: Settings
) -> InitialModel:
    given, views, fits = fit_views(rows, labels, structure, settings.seed, stages.executor)
    blended = task("evidence", from_views, views, fits, given)
    return stages.executor.compute([initial_model(blended, views, fits, given, structure)], watch=fits)[0]


def fit_views(
    rows: Rows, labels: Labels, structure: Structure, seed: int, executor: Executor
) -> tuple[Lazy, list[Lazy], list[Lazy]]:
    """Return tasks for the `LabelledSet`, for every `View`, and for the `Candidates` of each."""
    embedding, learnt = share(structure.embedding), structure.learnt
    if (batches := batches_to_hold_out(rows, labels, executor)) is not None:
        labels = replace(labels, groups=batches)
    thinned, raw, parts = read_labelled(rows, labels, seed)
    known = embedding, share(learnt.anchors), learnt.smoothed_reference, *structure.sample
    given = task("labelled-rows", labelled_set, raw, thinned, labels.rows, *known, seed, batches is not None)
    views = [share(view, "fit-view") for view in learnt.views]
    views += local_views(labels, parts, given)
    return given, views, [task("fit-view", _fit_view, view, given) for view in views]


def _fit_view(view: View, given: LabelledSet) -> Candidates:
    return view.fit(given)


def from_views(views: Sequence[View], fits: Sequence[Candidates], given: LabelledSet) -> Blended:
    """Weigh the views' candidates, and blend those that have weight."""
    weighing = weigh(views, fits, given)
    by_name: Counter = Counter()
    by_edges: Counter = Counter()
    for view, weight in zip(views, np.bincount(weighing.views, weighing.weights).tolist(), strict=True):
        by_name[view.name] += weight
        if view.edges:
            by_edges[view.edges] += weight
    graph_weight = (1 - TUNING.negligible) * by_edges.total()  # the views always keep some say

    used = np.unique(weighing.views[weighing.weights > 0])
    members = [_members(fits[i], weighing, i) for i in used]
    proba = [mixed(one.scores(given.reference, given.smoothed_reference), one.priors) for one in members]
    belief = Belief.of(weighing.held_out, np.sum(proba, axis=0), given, weighing.unseen_disagreement)
    blend = Blend(tuple(one.scorer for one in members), tuple(one.priors for one in members))
    scorer = PoolScorer(blend, tuple(one.on_graph for one in members), given.labels.n_classes)
    narrow_share = by_edges["narrow"] / (by_edges.total() or 1)
    return Blended(scorer, belief, weighing.held_out, dict(by_name), graph_weight, narrow_share)


def _members(fit: Candidates, weighing: Weighing, view: int) -> Candidates:
    """Return a view's candidates that have weight, each at its temperature, with the weights as priors."""
    of_view, n_classes = weighing.views == view, weighing.held_out.shape[1]
    kept = weighing.weights[of_view] > 0
    columns = np.flatnonzero(kept.repeat(n_classes))
    factors = weighing.inverse_temperatures[of_view][kept].repeat(n_classes)
    on_graph = fit.on_graph and fit.on_graph.picked(columns, factors)
    weights = weighing.weights[of_view][kept]
    return Candidates(fit.scorer.picked(columns, factors), fit.held_out[:, kept], weights, on_graph)


def initial_model(
    blended: Lazy, views: list[Lazy], fits: list[Lazy], given: Lazy, structure: Structure
) -> Lazy:
    """Assess a `Blended` model. What does not depend on it is computed beside it."""
    novelty = task("evidence", _novelty, given, structure.learnt.usual)
    beside = task("evidence", unlike_share, given), task("evidence", _supervised_error, views, fits, given)
    return task("evidence", _assessed, blended, novelty, *beside, given)


def _novelty(given: LabelledSet, usual: UsualRows | None) -> Novelty:
    return Novelty.learn(given.reference, given.inputs, usual, label_distances(given))


def _supervised_error(views: Sequence[View], fits: Sequence[Candidates], given: LabelledSet) -> float:
    views, fits = zip(*(pair for pair in zip(views, fits, strict=True) if pair[0].supervised), strict=True)
    return from_views(views, fits, given).belief.error


def _assessed(
    blended: Blended, novelty: Novelty, unlike: float, supervised_error: float, given: LabelledSet
) -> InitialModel:
    by_row, scorer, belief = np.argsort(given.labels.rows[: given.n_judged]), blended.scorer, blended.belief
    assessment = Assessment(
        estimated_error=np.nan,
        error_interval=(0, 1),
        supervised_error=supervised_error,
        view_weights=blended.view_weights,
        judged=given.labels.subset(by_row),
        held_out=blended.held_out[by_row],
        graph_weight=blended.graph_weight,
        unlike_share=unlike,
    )
    labelled = given.labels, given.inputs.points, scorer.blend.scores(given.inputs)
    assessment = belief.assessed(assessment, Settings())
    return InitialModel(scorer, blended.narrow_share, novelty, belief, assessment, *labelled)

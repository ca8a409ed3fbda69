"""Where the ensemble starts: the thesis's first pseudo-labels, or the views as the labels weigh them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ecb_dask.algorithms.boosting.rounds import train_network
from ecb_dask.algorithms.evidence.weights import Member, error_estimate, weigh
from ecb_dask.algorithms.graph.pool import PoolBlock
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.views import Candidates, LabelledSet, View
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.loss import loss_weights
from ecb_dask.kernels.penalties import first_labels
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.labels import Labels
from ecb_dask.models.landmarks import Clusters
from ecb_dask.models.novelty import Novelty
from ecb_dask.models.scorers import Blend, LandmarkTable, Scorer
from ecb_dask.models.stored import stored

MOST_TRUST = 0.97  # the views always keep some say
PRETRAINING_STEPS = 10


@stored("start")
class InitialModel:
    blend: Blend
    on_graph: tuple[LandmarkTable | None, ...]  # for each of its scorers, a better one for smoothed weights
    novelty: Novelty
    assessment: Assessment
    labels: Labels
    points: Array  # of the labelled rows
    scores: Array


def from_views(views: Sequence[View], fits: Sequence[Candidates], given: LabelledSet) -> InitialModel:
    members, held_out = weigh(fits, given)
    weights = dict.fromkeys((view.name for view in views), 0.0)
    for member in members:
        weights[views[member.view].name] += float(member.share)
    trust = MOST_TRUST * sum(weights.get(name, 0) for name in ("cluster", "manifold", "path"))
    assessment = _assess(held_out, weights, trust, views, fits, given)

    n_classes = given.labels.n_classes
    blend = _blend([fit.scorer for fit in fits], members, n_classes)
    on_graph = _blend([fit.on_graph or fit.scorer for fit in fits], members, n_classes)
    chosen = zip(sorted({member.view for member in members}), on_graph.scorers, strict=True)
    return _start(
        blend, tuple(scorer if fits[i].on_graph else None for i, scorer in chosen), assessment, given
    )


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
    assessment = _assess(held_out, {"cluster": 1.0}, 1.0, views, fits, given)
    return _start(Blend((network,), (np.ones(1),)), (None,), assessment, given)


def _blend(scorers: list[Scorer], members: list[Member], n_classes: int) -> Blend:
    picked: list[Scorer] = []
    shares = []
    for view in sorted({member.view for member in members}):
        _, candidates, heats, own = map(np.array, zip(*(m for m in members if m.view == view), strict=True))
        columns = (candidates[:, None] * n_classes + np.arange(n_classes)).ravel()
        picked.append(scorers[view].picked(columns, np.repeat(heats, n_classes)))
        shares.append(own)
    return Blend(tuple(picked), tuple(shares))


def _assess(
    held_out: Array,
    weights: dict[str, float],
    trust: float,
    views: Sequence[View],
    fits: Sequence[Candidates],
    given: LabelledSet,
) -> Assessment:
    alone = weigh([fit for view, fit in zip(views, fits, strict=True) if view.supervised], given).held_out
    by_row = np.argsort(given.labels.rows[: given.n_judged])
    estimate, supervised = error_estimate(held_out, given), error_estimate(alone, given)[0]
    return Assessment(*estimate, supervised, weights, given.labels.subset(by_row), held_out[by_row], trust)


def _start(
    blend: Blend, on_graph: tuple[Any, ...], assessment: Assessment, given: LabelledSet
) -> InitialModel:
    novelty = Novelty.learn(given.reference, given.inputs)
    labelled = given.labels, given.inputs.points, blend.scores(given.inputs)
    return InitialModel(blend, on_graph, novelty, assessment, *labelled)

"""The thesis's own method (Soares 2014, Algorithm 4): boosting with spectral clusters Q and penalties γ."""

from dataclasses import dataclass, replace

import numpy as np

from ecb_dask.algorithms.boosting.ensemble import Ensemble, train_ensemble
from ecb_dask.algorithms.boosting.rounds import PRETRAINING_STEPS, BoostingState, boost, train_network
from ecb_dask.algorithms.embedding.spectral import find_clusters
from ecb_dask.algorithms.evidence.belief import Belief
from ecb_dask.algorithms.evidence.calibration import uncalibrated_model
from ecb_dask.algorithms.evidence.initial import Blended, InitialModel, fit_views, initial_model
from ecb_dask.algorithms.graph.answers import propagate_labels
from ecb_dask.algorithms.graph.large_pool import extend_pool
from ecb_dask.algorithms.graph.parts import PoolScorer, WholePool
from ecb_dask.algorithms.graph.pool import PoolBlock, attach
from ecb_dask.algorithms.graph.smoothing import Neighbourhood
from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.structure import Structure
from ecb_dask.blocks import Rows, share, single_thread, task
from ecb_dask.inference.answers import Fitted
from ecb_dask.kernels.arrays import Array, Matrix, one_hot, stochastic_rows, weights_matrix
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.loss import loss_weights, softmax
from ecb_dask.kernels.penalties import KAPPA, edge_penalties, first_labels
from ecb_dask.models.labels import Labels
from ecb_dask.models.landmarks import Clusters
from ecb_dask.models.scorers import Blend, log_scores


def fit_thesis(
    stages: Stages, rows: Rows, labels: Labels, structure: Structure, settings: Settings
) -> Fitted:
    """Fit the thesis's algorithm.

    The model answers every row, with the confidence that the rounds gave it.
    """
    clusters = spectral_clusters(stages, structure, settings.n_clusters or 2 * labels.n_classes, settings)
    initial = pretrain(stages, rows, labels, structure, clusters, settings)  # lines 1 to 4
    size = structure.pool.membership.size if settings.pool_size == "auto" else settings.pool_size
    pool = extend_pool(stages, rows, structure, initial, replace(settings, pool_size=size))
    if len(pool.regions) == 1:  # lines 5 to 15
        ensemble = boost_along_neighbours(stages, clusters, initial, pool, settings)
    else:  # No task holds a large pool's pseudo-labels, so the neighbours have their say beforehand.
        propagated = propagate_labels(stages, labels, initial, pool, settings)
        ensemble = train_ensemble(stages, initial, pool, propagated, settings)
    model = uncalibrated_model(structure, initial, ensemble)
    with single_thread():
        scores = model.scores(structure.embedding.reference_inputs())
        offsets = np.add(*replace(initial.belief, scores=scores).offsets(settings))
        assessment = initial.belief.assessed(model.assessment, settings)
    return Fitted(replace(model, offsets=offsets, assessment=assessment))


@stage("spectrum", reads=("seed",))
def spectral_clusters(stages: Stages, structure: Structure, n_clusters: int, settings: Settings) -> Clusters:
    embedding, gram = structure.embedding, structure.pool.gram
    found = task("clusters", find_clusters, embedding, gram, n_clusters, settings.seed)
    return stages.executor.compute([found])[0]


@stage("evidence", reads=("sample_size", "n_centers", "unlabelled_weight", "seed"))
def pretrain(
    stages: Stages, rows: Rows, labels: Labels, structure: Structure, clusters: Clusters, settings: Settings
) -> InitialModel:
    """Train the first network. The supervised views are fitted too, as a yardstick."""
    given, views, fits = fit_views(rows, labels, structure, settings.seed, stages.executor)
    first = task("train-rbfn", _first_network, given, *structure.pool.blocks, clusters, settings)
    return stages.executor.compute([initial_model(first, views, fits, given, structure)], watch=fits)[0]


def _first_network(given: LabelledSet, block: PoolBlock, clusters: Clusters, settings: Settings) -> Blended:
    """Train a network on the labels, and on unlabelled rows that take the labels of their cluster."""
    rng = generator(settings.seed, "start")
    drawn = rng.permutation(_unlabelled(block, given.labels))[: settings.round_rows]
    Q, labelled = clusters.memberships(block.weights[drawn]), clusters.memberships(given.inputs.weights)
    targets = np.vstack([given.targets, first_labels(Q, labelled, given.targets)])
    weights = loss_weights(Q.max(axis=1), len(labelled), settings.unlabelled_weight or 1)
    points = np.vstack([given.inputs.points, block.points[drawn]])
    network = train_network(points, targets, weights, settings.centres, PRETRAINING_STEPS, rng)

    held_out = first_labels(labelled[: given.n_judged], labelled, given.targets, folds=given.units)
    on_reference = first_labels(clusters.memberships(given.reference.weights), labelled, given.targets)
    belief = Belief.of(held_out, on_reference, given)
    scorer = PoolScorer(Blend((network,), (np.ones(1),)), (None,), given.labels.n_classes)
    return Blended(scorer, belief, held_out, {"cluster": 1.0}, graph_weight=1.0)


def _unlabelled(block: PoolBlock, labels: Labels) -> Array:
    return np.setdiff1d(np.arange(len(block.names)), block.nodes[np.isin(block.rows, labels.rows)])


@stage("rounds")
def boost_along_neighbours(
    stages: Stages, clusters: Clusters, initial: InitialModel, pool: WholePool, settings: Settings
) -> Ensemble:
    state = task("penalties", _boosting_state, *pool.structure.sample, share(clusters), share(initial))
    return Ensemble.of(*boost([state], settings, stages, f"learners-{stages.key}"), pool)


def _boosting_state(
    block: PoolBlock, near: Neighbourhood, clusters: Clusters, initial: InitialModel
) -> tuple[BoostingState, Array]:
    labels, Q = initial.labels, clusters.memberships(block.weights)
    targets, places = one_hot(labels.codes, labels.n_classes), attach(block, labels.rows, initial.points)
    estimate = NeighbourLabels(penalised_walk(near.region.neighbours, Q), places, targets)
    points = np.vstack([initial.points, block.points])
    state = BoostingState(points, targets, _unlabelled(block, labels), estimate, Q.max(axis=1))
    return state, log_scores(softmax(initial.scorer.blend.scorers[0].outputs(points)))  # type: ignore[attr-defined]


def penalised_walk(neighbours: Array, Q: Array, kappa: float = KAPPA) -> Matrix:
    """Return each row's edges to its neighbours, weighted by γ and scaled to sum to 1."""
    edges = weights_matrix(neighbours, np.ones(neighbours.shape, np.float32), len(Q))
    graph = edge_penalties(edges, Q, kappa)
    graph.data += 1e-9  # a row unlike all its neighbours still follows them
    return stochastic_rows(graph)


@dataclass(frozen=True)
class NeighbourLabels:
    """Gives u of eq. 5.2, the weighted mean of the present pseudo-labels of a row's neighbours."""

    walk: Matrix
    places: Array  # of the labels, among the rows
    targets: Array

    def __call__(self, scores: Array, wanted: Array) -> Array:
        pseudo_labels = softmax(scores)
        pseudo_labels[self.places] = self.targets
        return self.walk[wanted] @ pseudo_labels

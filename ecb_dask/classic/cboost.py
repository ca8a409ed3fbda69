"""CBoost (thesis, Algorithm 3): ECB's booster, with every row in each sample and exact neighbours."""

from functools import partial

import numpy as np

from ecb_dask.algorithms.boosting.rounds import PRETRAINING_STEPS, BoostingState, boost, train_network
from ecb_dask.algorithms.graph.search import Search, find_neighbors
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.thesis import NeighbourLabels, penalised_walk
from ecb_dask.blocks import Executor, Rows, share
from ecb_dask.kernels.arrays import Array, Matrix, one_hot
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.loss import loss_weights
from ecb_dask.models.labels import Labels
from ecb_dask.models.scorers import RBFNetwork


def exact_neighbours(points: Array, k: int, executor: Executor) -> Array:
    """Return each point's `k` nearest other points, as an array (points, k)."""
    parts = find_neighbors(Rows.from_matrix(points), Search(k, "exact"), executor)
    return np.concatenate([index for index, _ in executor.compute(parts, parts)])


def boosting_state(
    points: Array, Q: Array, neighbours: Array, labels: Labels, kappa: float, semi_supervised: bool
) -> BoostingState:
    """Return what the rounds of boosting start from. `Q` has each row's probability of each cluster."""
    walk, targets = penalised_walk(neighbours, Q, kappa), one_hot(labels.codes, labels.n_classes)
    return BoostingState(
        points=np.vstack([points[labels.rows], points]),
        targets=targets,
        unlabelled=np.delete(np.arange(len(Q)), labels.rows),
        estimates=NeighbourLabels(walk, labels.rows, targets),
        density=Q.max(axis=1),
        relabel=partial(_from_neighbours, walk, labels.rows) if semi_supervised else None,
    )


def _from_neighbours(walk: Matrix, labelled: Array, sample: Array, residuals: Array) -> Array:
    """Give each unlabelled row the weighted mean of its neighbours' residuals as its target (eq. 3.1)."""
    n = len(labelled)
    unlabelled = sample[n:] - n
    targets = np.empty_like(residuals)
    targets[np.r_[labelled, unlabelled]] = residuals
    return np.vstack([residuals[:n], (walk @ targets)[unlabelled]])


def fit_cboost(
    state: BoostingState, first: Array, settings: Settings, stages: Stages, key: str
) -> RBFNetwork:
    """Train a network on the `first` pseudo-labels, boost it, and return all the learners as one network."""
    n, rng = len(state.targets), generator(settings.seed, "start")
    points = np.vstack([state.points[:n], state.points[n + state.unlabelled]])
    targets = np.vstack([state.targets, first[state.unlabelled]])
    weights = loss_weights(state.density[state.unlabelled], n, settings.unlabelled_weight or 1)
    start = train_network(points, targets, weights, settings.centres, PRETRAINING_STEPS, rng)
    learners, _ = boost([share((state, start.outputs(state.points)))], settings, stages, key)
    return RBFNetwork.joined([start, *(learner.network for learner in learners)])

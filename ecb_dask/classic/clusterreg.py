"""ClusterReg (thesis, Algorithm 1): a network whose unlabelled rows learn from rows of the same clusters."""

from typing import Protocol

import numpy as np

from ecb_dask.classic.pairs import smallest
from ecb_dask.kernels.arrays import Array, Matrix, one_hot, stochastic_rows, tiles, weights_matrix
from ecb_dask.kernels.distances import squared_distances
from ecb_dask.kernels.loss import loss_weights, softmax
from ecb_dask.kernels.penalties import penalties
from ecb_dask.models.labels import Labels

PRETRAINING = 30  # steps on the first pseudo-labels
STEPS = 5  # between updates of the estimated labels


class Trainer(Protocol):
    """A network that can be trained for a few steps, and then returns its scores for all rows."""

    def train(self, targets: Array, weights: Array, steps: int) -> Array: ...


def peers(Q: Array, points: Array, n_neighbors: int, kappa: float) -> Matrix:
    """Link each row to the V rows with which it has the highest penalty γ, and return a sparse matrix.

    A row's weights are its γ, scaled to sum to 1. Among equal penalties, of which a hard partition has many,
    the nearer row comes first.
    """
    k, Q = min(n_neighbors, len(Q) - 1), Q.astype(np.float64)
    index, gamma = np.empty((len(Q), k), np.int32), np.empty((len(Q), k), np.float32)
    for tile in tiles(len(Q), len(Q)):
        gammas, d2 = penalties(Q[tile], Q, kappa), squared_distances(points[tile], points)
        order = 1e-6 * d2 / (d2.mean(axis=1, keepdims=True) + 1e-30) - gammas
        order[np.arange(len(order)), np.arange(tile.start, tile.stop)] = np.inf
        index[tile] = smallest(order, k)[0]
        gamma[tile] = np.take_along_axis(gammas, index[tile], axis=1)
    return weights_matrix(index, stochastic_rows(gamma + 1e-12), len(Q))


def regularise(
    network: Trainer,
    first: Array,
    Q: Array,
    graph: Matrix,
    labels: Labels,
    unlabelled_weight: float,
    rounds: int,
) -> None:
    """Train the network, as in lines 5 to 10 of the algorithm.

    It first learns the `first` pseudo-labels. Then each unlabelled row's target is the mean output of its
    peers in `graph`, updated `rounds` times.
    """
    given = one_hot(labels.codes, labels.n_classes)
    unlabelled = np.delete(np.arange(len(Q)), labels.rows)
    weights = np.empty(len(Q), np.float32)
    weights[np.r_[labels.rows, unlabelled]] = loss_weights(
        Q[unlabelled].max(axis=1), len(given), unlabelled_weight
    )

    def with_labels(proba: Array) -> Array:
        proba = proba.copy()
        proba[labels.rows] = given
        return proba

    scores = network.train(with_labels(first), weights, PRETRAINING)
    for _ in range(rounds):
        estimated = graph @ with_labels(softmax(scores))
        scores = network.train(with_labels(estimated), weights, STEPS)

"""The two methods of the thesis that lead up to ECB. Both start from a soft partition of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import checkpoint_key
from ecb_dask.classic.base import InMemoryClassifier, Problem
from ecb_dask.classic.cboost import boosting_state, exact_neighbours, fit_cboost
from ecb_dask.classic.clusterreg import peers, regularise
from ecb_dask.classic.models import Head
from ecb_dask.classic.networks import PerceptronTrainer, RadialTrainer
from ecb_dask.classic.partitions import PARTITIONS, from_clusterer, landmark_spectral
from ecb_dask.estimators.parameters import Rule, one_of, positive, whole
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.penalties import KAPPA, first_labels
from ecb_dask.models.labels import Labels

SPECTRAL_BYTES = 24  # at the peak, for each pair of rows
CLUSTERER = Rule("a scikit-learn clusterer", lambda v: hasattr(v, "fit_predict") and not isinstance(v, type))
RULES = {
    "partition": one_of(*PARTITIONS, "lsc") | CLUSTERER,
    "kappa": positive(),
    "network": one_of("rbf", "mlp"),
    "n_hidden": whole(1),
    "width": positive(),
    "alpha": positive(),
    "n_updates": whole(0),
    "base_learner": one_of("semi-supervised", "supervised"),
}


@dataclass(kw_only=True, eq=False, repr=False)
class ClusterRegClassifier(InMemoryClassifier):
    """Cluster-based regularisation (Soares 2014, chapter 3).

    A network learns the labels, and on each unlabelled row the mean output of the rows that a soft partition
    holds most like it. It takes time quadratic in the rows.

    Parameters
    ----------
    network : {"rbf", "mlp"}
        An RBF network trained by Newton steps, or a perceptron trained by scaled conjugate gradient.
    partition : {"stsc", "kmeans", "gmm", "gk", "lsc"} or a scikit-learn clusterer
        Self-tuning spectral clustering, k-means, a Gaussian mixture, Gustafson-Kessel, or landmark spectral
        clustering. A saved model keeps only a clusterer's name.
    n_clusters : int, optional
        K, the number of clusters. By default twice the number of classes, or a clusterer's own.
    unlabelled_weight : float
        λ, the weight of all unlabelled rows against all labelled ones.
    n_neighbors : int
        V, the rows of highest penalty γ that an unlabelled row learns from.
    kappa : float
        κ: the higher it is, the more freely a boundary may cut a cluster.
    n_centers : int
        M, the rows drawn as the RBF network's centres.
    width : float
        Their σ, as a multiple of the median distance between rows.
    n_hidden : int
        The perceptron's hidden units.
    alpha : float
        α, the weight decay. It is divided by the number of rows, since the loss is a mean.
    n_updates : int
        How often the estimated labels are updated. Five steps of training follow each update.
    metric, missing, unlabelled, n_jobs, verbose, random_state
        As in `ECBClassifier`.
    """

    network: str = "rbf"
    partition: Any = "stsc"
    n_clusters: int | None = None
    unlabelled_weight: float = 1.0
    n_neighbors: int = 30
    kappa: float = KAPPA
    n_centers: int = 200
    width: float = 0.5
    n_hidden: int = 15
    alpha: float = 0.2
    n_updates: int = 8

    _rules = RULES

    def _bytes_needed(self, n_rows: int, labels: Labels) -> float:
        return _bytes_needed(n_rows, self.partition, self.n_centers, self.n_neighbors)

    def _solve(self, problem: Problem) -> Head:
        Q, first = _partition(problem, self.partition, self.n_clusters, self.kappa)
        settings = self.n_neighbors, self.kappa
        graph = problem.unsupervised(
            "penalties", lambda: peers(Q, problem.inputs.points, *settings), Q, settings
        )
        with problem.stages.stage("train"):
            X, alpha, rng = problem.inputs.features, self.alpha / len(Q), generator(problem.seed, "network")
            network: PerceptronTrainer | RadialTrainer
            if self.network == "mlp":
                network = PerceptronTrainer(X, self.n_hidden, problem.labels.n_classes, alpha, rng)
            else:
                network = RadialTrainer(X, rng.permutation(len(Q))[: self.n_centers], self.width, alpha, rng)
            regularise(network, first, Q, graph, problem.labels, self.unlabelled_weight, self.n_updates)
        return network.scorer()


@dataclass(kw_only=True, eq=False, repr=False)
class CBoostClassifier(InMemoryClassifier):
    """Cluster-based boosting (Soares 2014, chapter 4): every learner sees all rows, and neighbours are exact.

    Parameters
    ----------
    base_learner : {"semi-supervised", "supervised"}
        Whether an RBF network learns an unlabelled row's target from its neighbours, or takes its own.
    partition, n_clusters, unlabelled_weight, kappa
        As in `ClusterRegClassifier`.
    n_estimators : int
        T, the learners that follow the first.
    learning_rate : float
        η, the share of each learner's Newton step that is taken.
    n_neighbors : int
        V, the nearest rows that an unlabelled row learns from.
    n_centers : int
        M, the most centres in a learner.
    metric, missing, unlabelled, n_jobs, verbose, random_state
        As in `ECBClassifier`.
    """

    base_learner: str = "semi-supervised"
    partition: Any = "stsc"
    n_clusters: int | None = None
    unlabelled_weight: float = 1.0
    kappa: float = KAPPA
    n_estimators: int = 20
    learning_rate: float = 0.5
    n_neighbors: int = 30
    n_centers: int = 100

    _rules = RULES

    def _bytes_needed(self, n_rows: int, labels: Labels) -> float:
        return _bytes_needed(n_rows, self.partition, self.n_centers, self.n_neighbors)

    def _solve(self, problem: Problem) -> Head:
        Q, first = _partition(problem, self.partition, self.n_clusters, self.kappa)
        points, stages, k = problem.inputs.points, problem.stages, self.n_neighbors
        neighbours = problem.unsupervised(
            "neighbours", lambda: exact_neighbours(points, k, stages.executor), k
        )
        settings = Settings(
            structure="lsc",
            n_estimators=self.n_estimators,
            learning_rate=self.learning_rate,
            unlabelled_weight=self.unlabelled_weight,
            sample_size=len(points),
            n_centers=self.n_centers,
            seed=problem.seed,
        )
        options = problem.labels, self.kappa, self.base_learner == "semi-supervised"
        key = checkpoint_key("learners", problem.key, Q, k, options, settings)
        with stages.stage("rounds"):
            return fit_cboost(boosting_state(points, Q, neighbours, *options), first, settings, stages, key)


def _partition(problem: Problem, partition: Any, n_clusters: int | None, kappa: float) -> tuple[Array, Array]:
    """Return each row's probability of each cluster, Q, and the first pseudo-labels that it gives."""
    points, labels, seed = problem.inputs.points, problem.labels, problem.seed
    k = min(n_clusters or 2 * labels.n_classes, len(points))

    def cluster() -> Array:
        if partition == "lsc":
            return landmark_spectral(problem.embedding, problem.inputs.weights, k, seed)
        return PARTITIONS[partition](points, k, generator(seed, "partition"))

    if isinstance(partition, str):
        Q = problem.unsupervised("partition", cluster, partition, k)
    else:
        with problem.stages.stage("partition"):
            Q = from_clusterer(partition, points, n_clusters, seed)
    Q = Q.astype(np.float64)  # k-means' memberships are nearly equal, and γ rests on their differences
    return Q, first_labels(Q, Q[labels.rows], one_hot(labels.codes, labels.n_classes), kappa)


def _bytes_needed(n_rows: int, partition: Any, n_centers: int, n_neighbors: int) -> float:
    pairs = SPECTRAL_BYTES * n_rows**2 if partition == "stsc" else 0
    return pairs + 16 * n_rows * (min(n_centers, n_rows) + min(n_neighbors, n_rows))

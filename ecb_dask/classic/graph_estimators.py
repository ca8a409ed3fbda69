"""The graph methods that Huang and Kecman (2005) compare. All take time and memory quadratic in the rows."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from ecb_dask.classic.base import InMemoryClassifier, Problem
from ecb_dask.classic.models import Interpolation
from ecb_dask.classic.pairs import pairwise
from ecb_dask.classic.paths import path_embedding
from ecb_dask.classic.propagation import HARMONIC_ALPHA, Diffusion, affinity, class_probabilities
from ecb_dask.classic.tsvm import TransductiveSVM, class_scores, one_against_rest
from ecb_dask.estimators.parameters import NONE, Rule, at_least, one_of, positive, whole
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels

NEW_ROW_NEIGHBORS = 10
GRAPH_BYTES, PATH_BYTES = 32, 48  # at the peak, for each pair of rows


class _GraphClassifier(InMemoryClassifier):
    _rules: ClassVar[Mapping[str, Rule]] = {
        **InMemoryClassifier._rules,
        "n_neighbors": whole(1) | NONE,
        "width": positive(),
        "alpha": Rule("a number between 0 and 1", lambda value: positive(1).allows(value) and value < 1),
        "rho": at_least(0) | NONE,
        "delta": positive(1),
        "normalize": one_of(False, True),
        "C": positive(),
    }
    rho: float | None
    delta: float

    def _transduction(self, problem: Problem) -> Array:
        raise NotImplementedError

    def _bytes_needed(self, n_rows: int, labels: Labels) -> float:
        return (GRAPH_BYTES if self.rho is None else PATH_BYTES) * n_rows**2 + 16 * n_rows * len(labels.rows)

    def _solve(self, problem: Problem) -> Interpolation:
        proba = self._transduction(problem).astype(np.float32)
        return Interpolation(problem.inputs.features, proba, NEW_ROW_NEIGHBORS)

    def _embedding(self, problem: Problem) -> Array:
        features, rho, delta = problem.inputs.features, self.rho or 0, self.delta
        return problem.unsupervised("paths", lambda: path_embedding(features, rho, delta), rho, delta)


class _PropagationClassifier(_GraphClassifier):
    n_neighbors: int | None
    width: float
    normalize: bool

    def _spread(self, weights: Array, rows: Array, targets: Array) -> Array:
        raise NotImplementedError

    def _transduction(self, problem: Problem) -> Array:
        labels = problem.labels
        points = problem.inputs.features if self.rho is None else self._embedding(problem)
        with problem.stages.stage("propagation"):
            weights = affinity(pairwise(points), self.n_neighbors, self.width)
            scores = self._spread(weights, labels.rows, np.eye(labels.n_classes)[labels.codes])
            return class_probabilities(scores, self.normalize)


class ConsistencyClassifier(_PropagationClassifier):
    """The consistency method, CM: F = (I − αD^-½ W D^-½)⁻¹ Y. With path distances it is GCM.

    Parameters
    ----------
    n_neighbors : int or None
        Two rows are joined if either is among the other's nearest. None joins all.
    width : float
        σ of the weights W = exp(−d²/2σ²), as a multiple of the median edge's length.
    alpha : float
        α: how far labels spread, between 0 and 1.
    rho : float or None
        ρ: if given, the graph is built on an embedding of path distances, as in `LDSClassifier`.
    delta : float
        δ: the share of variance that this embedding may leave out.
    normalize : bool
        Give each class's scores mean 0 and variance 1. It suits classes of like size.
    metric, missing, unlabelled, n_jobs, verbose, random_state
        As in `ECBClassifier`.
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = 10,
        width: float = 0.5,
        alpha: float = 0.99,
        rho: float | None = None,
        delta: float = 0.1,
        normalize: bool = False,
        metric: str = "auto",
        missing: str = "auto",
        unlabelled: Any = -1,
        n_jobs: int | None = None,
        verbose: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.width = width
        self.alpha = alpha
        self.rho = rho
        self.delta = delta
        self.normalize = normalize
        self.metric = metric
        self.missing = missing
        self.unlabelled = unlabelled
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _spread(self, weights: Array, rows: Array, targets: Array) -> Array:
        return Diffusion(weights, self.alpha, rows).consistent(rows, targets)


class HarmonicClassifier(_PropagationClassifier):
    """The Gaussian random field model, GRFM: F_u = (D_uu − W_uu)⁻¹ W_ul Y. With path distances it is GGRFM.

    Parameters
    ----------
    n_neighbors, width, rho, delta, normalize
        As in `ConsistencyClassifier`.
    metric, missing, unlabelled, n_jobs, verbose, random_state
        As in `ECBClassifier`.
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = 10,
        width: float = 0.5,
        rho: float | None = None,
        delta: float = 0.1,
        normalize: bool = False,
        metric: str = "auto",
        missing: str = "auto",
        unlabelled: Any = -1,
        n_jobs: int | None = None,
        verbose: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.width = width
        self.rho = rho
        self.delta = delta
        self.normalize = normalize
        self.metric = metric
        self.missing = missing
        self.unlabelled = unlabelled
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _spread(self, weights: Array, rows: Array, targets: Array) -> Array:
        return Diffusion(weights, HARMONIC_ALPHA, rows).harmonic(rows, targets)


class LDSClassifier(_GraphClassifier):
    """Low density separation: a transductive SVM on an embedding of path distances.

    Parameters
    ----------
    rho : float
        ρ: an edge of length d, in units of the median distance, counts as exp(ρd) − 1. At 0 distances stay
        as they are; the higher it is, the more a path is judged by its longest hop.
    delta : float
        δ: the share of variance that the embedding may leave out.
    C : float
        The weight of the loss against the margin.
    metric, missing, unlabelled, n_jobs, verbose, random_state
        As in `ECBClassifier`.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**_GraphClassifier._rules, "rho": at_least(0)}

    def __init__(
        self,
        *,
        rho: float = 4.0,
        delta: float = 0.1,
        C: float = 10.0,
        metric: str = "auto",
        missing: str = "auto",
        unlabelled: Any = -1,
        n_jobs: int | None = None,
        verbose: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.rho = rho
        self.delta = delta
        self.C = C
        self.metric = metric
        self.missing = missing
        self.unlabelled = unlabelled
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _transduction(self, problem: Problem) -> Array:
        points, labels = self._embedding(problem), problem.labels
        with problem.stages.stage("svm"):
            signs = one_against_rest(len(points), labels.rows, labels.codes, labels.n_classes)
            # Outputs of ±1 lie on the margin, and count as nearly sure.
            return softmax(2 * class_scores(TransductiveSVM(points, signs, self.C).solve()), axis=1)

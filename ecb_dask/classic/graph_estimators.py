"""The graph methods that Huang and Kecman (2005) compare. All take time and memory quadratic in the rows."""

from collections.abc import Callable
from dataclasses import dataclass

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
RULES = {
    "n_neighbors": whole(1) | NONE,
    "width": positive(),
    "alpha": Rule("a number between 0 and 1", lambda value: positive(1).allows(value) and value < 1),
    "rho": at_least(0) | NONE,
    "delta": positive(1),
    "normalize": one_of(False, True),
    "C": positive(),
}


@dataclass(kw_only=True, eq=False, repr=False)
class _DiffusionClassifier(InMemoryClassifier):
    """The parameters of the graph that both kinds of diffusion run on."""

    n_neighbors: int | None = 10
    width: float = 0.5
    rho: float | None = None
    delta: float = 0.1
    normalize: bool = False

    _rules = RULES

    def _bytes_needed(self, n_rows: int, labels: Labels) -> float:
        return _bytes_needed(n_rows, labels, self.rho)


@dataclass(kw_only=True, eq=False, repr=False)
class ConsistencyClassifier(_DiffusionClassifier):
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

    alpha: float = 0.99

    def _solve(self, problem: Problem) -> Interpolation:
        return _propagate(problem, self, self.alpha, Diffusion.consistent)


@dataclass(kw_only=True, eq=False, repr=False)
class HarmonicClassifier(_DiffusionClassifier):
    """The Gaussian random field model, GRFM: F_u = (D_uu − W_uu)⁻¹ W_ul Y. With path distances it is GGRFM.

    Parameters
    ----------
    n_neighbors, width, rho, delta, normalize
        As in `ConsistencyClassifier`.
    metric, missing, unlabelled, n_jobs, verbose, random_state
        As in `ECBClassifier`.
    """

    def _solve(self, problem: Problem) -> Interpolation:
        return _propagate(problem, self, HARMONIC_ALPHA, Diffusion.harmonic)


@dataclass(kw_only=True, eq=False, repr=False)
class LDSClassifier(InMemoryClassifier):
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

    rho: float = 4.0
    delta: float = 0.1
    C: float = 10.0

    _rules = RULES | {"rho": at_least(0)}

    def _bytes_needed(self, n_rows: int, labels: Labels) -> float:
        return _bytes_needed(n_rows, labels, self.rho)

    def _solve(self, problem: Problem) -> Interpolation:
        points, labels = _path_points(problem, self.rho, self.delta), problem.labels
        with problem.stages.stage("svm"):
            signs = one_against_rest(len(points), labels.rows, labels.codes, labels.n_classes)
            # Outputs of ±1 lie on the margin, and count as nearly sure.
            proba = softmax(2 * class_scores(TransductiveSVM(points, signs, self.C).solve()), axis=1)
        return Interpolation(problem.inputs.features, proba.astype(np.float32), NEW_ROW_NEIGHBORS)


def _propagate(
    problem: Problem,
    method: _DiffusionClassifier,
    alpha: float,
    spread: Callable[..., Array],
) -> Interpolation:
    """Build the graph that `method` asks for, and `spread` the labels along it."""
    features, labels = problem.inputs.features, problem.labels
    points = features if method.rho is None else _path_points(problem, method.rho, method.delta)
    with problem.stages.stage("propagation"):
        diffusion = Diffusion(
            affinity(pairwise(points), method.n_neighbors, method.width), alpha, labels.rows
        )
        scores = spread(diffusion, labels.rows, np.eye(labels.n_classes)[labels.codes])
        proba = class_probabilities(scores, method.normalize)
    return Interpolation(features, proba.astype(np.float32), NEW_ROW_NEIGHBORS)


def _path_points(problem: Problem, rho: float, delta: float) -> Array:
    return problem.unsupervised(
        "paths", lambda: path_embedding(problem.inputs.features, rho, delta), rho, delta
    )


def _bytes_needed(n_rows: int, labels: Labels, rho: float | None) -> float:
    return (GRAPH_BYTES if rho is None else PATH_BYTES) * n_rows**2 + 16 * n_rows * len(labels.rows)

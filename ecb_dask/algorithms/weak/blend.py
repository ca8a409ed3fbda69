"""The held-out trusted labels weigh the opinions, by logistic regression with one weight for each."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.loss import gradient, softmax
from ecb_dask.models.weak import FROM_FEATURES

# The weights before any label is held out, in the order of `OPINIONS`. Alone, the student is the prior and
# the sources are the evidence. Beside a fit of trusted labels, each repeats about half of another.
WITHOUT_TRUSTED = np.array([0, 1, 1, 0, 1, 0])
WITH_TRUSTED = np.array([0.5, 0.5, 0.5, 0.2, 0.5, 0.2])
HALFWAY_LABELS = 10  # trusted ones, from the first to the second
SPREAD = 0.3  # the standard deviation of a weight's prior


def blended(opinions: Array, weights: Array, spoken: Array) -> Array:
    """Add up `opinions`, which are rows × classes × opinions, by the weights for silent or `spoken` rows."""
    return np.einsum("nco,no->nc", opinions, weights[spoken.astype(np.intp)])


def weigh_opinions(opinions: Array, trusted: Trusted, spoken: Array) -> Array:
    """The weights for silent rows, which every label can judge; and those for rows that are `spoken` of."""
    n_labels = trusted.weights.sum(dtype=np.float64)
    prior = WITHOUT_TRUSTED + (WITH_TRUSTED - WITHOUT_TRUSTED) * n_labels / (n_labels + HALFWAY_LABELS)
    of_features = np.arange(len(prior)) < FROM_FEATURES
    evidence = np.where(one_hot(trusted.codes, opinions.shape[1]), 0, -np.inf)
    silent = _regression(opinions * of_features, evidence, trusted.weights, prior)
    return np.array([silent, _regression(opinions, evidence, trusted.weights * spoken, prior)], np.float32)


def weigh_by_votes(opinions: Array) -> Array:
    """With no trusted label: the weights under which the features' opinions best foretell the votes."""
    of_features, votes = opinions[..., :FROM_FEATURES], opinions[..., FROM_FEATURES]
    found = _regression(of_features, votes, np.ones(len(votes)), WITHOUT_TRUSTED[:FROM_FEATURES], most=1)
    return np.tile(np.append(found, WITHOUT_TRUSTED[FROM_FEATURES:]), (2, 1)).astype(np.float32)


def _regression(opinions: Array, evidence: Array, worth: Array, prior: Array, most: float = np.inf) -> Array:
    """Return the weights, from 0 to `most`, that best foretell the `evidence` under a Gaussian `prior`.

    `evidence` is each class's log likelihood on each row. A label rules out all classes but one.
    """

    def loss(weights: Array) -> tuple[float, Array]:
        scores, gaps = opinions @ weights, (weights - prior) / SPREAD
        likelihood = worth @ (logsumexp(scores + evidence, axis=1) - logsumexp(scores, axis=1))
        slope = np.tensordot(gradient(scores, softmax(scores + evidence), worth), opinions, 2)
        return gaps @ gaps / 2 - likelihood, slope + gaps / SPREAD

    return minimize(loss, prior, jac=True, bounds=[(0, most)] * len(prior)).x if worth.any() else prior

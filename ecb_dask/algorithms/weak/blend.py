"""The held-out trusted labels weigh the opinions, by logistic regression with one weight for each."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.loss import cross_entropy, gradient, softmax
from ecb_dask.models.weak import FROM_FEATURES

# The weights before any label is held out, in the order of `OPINIONS`. Alone, the student is the prior and
# the sources are the evidence. Beside a fit of trusted labels, each repeats about half of another.
WITHOUT_TRUSTED = np.array([0, 1, 1, 0, 1, 0])
WITH_TRUSTED = np.array([0.5, 0.5, 0.5, 0.2, 0.5, 0.2])
HALFWAY_LABELS = 10  # trusted ones, from the first to the second
SPREAD = 0.3  # the standard deviation of a weight's prior


def stacked(opinions: list[Array | None]) -> Array:
    """Rows × classes × opinions, with 0 for one that is absent."""
    zeros = np.zeros_like(opinions[0])
    return np.stack([zeros if opinion is None else opinion for opinion in opinions], axis=2)


def weigh_opinions(opinions: Array, trusted: Trusted, spoken: Array) -> Array:
    """The weights for silent rows, which every label can judge; and those for rows that are `spoken` of."""
    n_labels = trusted.weights.sum(dtype=np.float64)
    prior = WITHOUT_TRUSTED + (WITH_TRUSTED - WITHOUT_TRUSTED) * n_labels / (n_labels + HALFWAY_LABELS)
    of_features = np.arange(len(prior)) < FROM_FEATURES
    silent = _regression(opinions * of_features, trusted, prior)
    return np.array([silent, _regression(opinions[spoken], trusted.subset(spoken), prior)], np.float32)


def weigh_by_votes(opinions: Array) -> Array:
    """With no trusted label: the weights under which the features' opinions best foretell the votes."""
    ones, prior = np.ones(len(opinions)), WITHOUT_TRUSTED[:FROM_FEATURES]
    of_features, evidence = opinions[..., :FROM_FEATURES], opinions[..., FROM_FEATURES]

    def loss(weights: Array) -> tuple[float, Array]:
        scores, gaps = of_features @ weights, (weights - prior) / SPREAD
        likelihood = (logsumexp(scores + evidence, axis=1) - logsumexp(scores, axis=1)).sum()
        slope = np.tensordot(gradient(scores, softmax(scores + evidence), ones), of_features, 2)
        return gaps @ gaps / 2 - likelihood, slope + gaps / SPREAD

    found = minimize(loss, prior, jac=True, bounds=[(0, 1)] * len(prior)).x
    return np.tile(np.append(found, WITHOUT_TRUSTED[FROM_FEATURES:]), (2, 1)).astype(np.float32)


def _regression(opinions: Array, trusted: Trusted, prior: Array) -> Array:
    """The weights, none of them negative, that best foretell the labels under a Gaussian `prior`."""
    targets, worth = one_hot(trusted.codes, opinions.shape[1]), trusted.weights.astype(np.float64)

    def loss(weights: Array) -> tuple[float, Array]:
        scores, gaps = opinions @ weights, (weights - prior) / SPREAD
        slope = np.tensordot(gradient(scores, targets, worth), opinions, 2)
        return cross_entropy(scores, targets, worth) + gaps @ gaps / 2, slope + gaps / SPREAD

    return minimize(loss, prior, jac=True, bounds=[(0, None)] * len(prior)).x if len(targets) else prior

"""Linear classifiers with no closed form for held-out scores. Each returns its weights and its bias."""

import numpy as np

from ecb_dask.kernels.arrays import Array, margins, one_hot, ranks_within, squared_norms
from ecb_dask.kernels.loss import softmax


def class_means(X: Array, targets: Array) -> tuple[Array, Array]:
    """Fit a classifier that picks the class with the nearest mean.

    Its score is minus the squared distance, up to a constant, scaled so that the classes are about 1 apart.
    """
    counts = targets.sum(axis=0)
    means = targets.T @ X / np.maximum(counts, 1)[:, None]
    apart = 2 * means[counts > 0].var(axis=0).sum() + 1e-12
    bias = np.where(counts > 0, -squared_norms(means), -squared_norms(X).max() - apart)
    return 2 * means.T / apart, bias / apart


def balanced_ridge(X: Array, targets: Array, penalty: float = 1) -> tuple[Array, Array]:
    """Fit a ridge regression in which every class weighs the same.

    The unit of `penalty` is the mean variance of a feature.
    """
    weights = 1 / (targets @ targets.sum(axis=0))
    weights /= weights.sum()
    centre = weights @ X
    roots = np.sqrt(weights)[:, None]
    weighted = (X - centre) * roots
    covariance = weighted.T @ weighted
    ridge = penalty * covariance.trace() / len(covariance) + 1e-12
    covariance += ridge * np.eye(len(covariance), dtype=X.dtype)
    W = np.linalg.solve(covariance, weighted.T @ (roots * targets))
    return W, weights @ targets - centre @ W


def self_trained(X: Array, targets: Array, unlabelled: Array, scores: Array) -> tuple[Array, Array]:
    """Refit a ridge regression on the labels and on each class's surest `unlabelled` rows.

    `scores` are the first guesses for those rows. One refit takes a third of them, and the next two.
    """
    for share in 1 / 3, 2 / 3:
        order = np.argsort(-margins(scores), kind="stable")
        guesses = scores.argmax(axis=1)[order]
        surest = ranks_within(guesses) < share * np.bincount(guesses)[guesses]
        guessed = one_hot(guesses[surest], targets.shape[1])
        W, bias = balanced_ridge(np.vstack([X, unlabelled[order[surest]]]), np.vstack([targets, guessed]))
        scores = unlabelled @ W + bias
    return W, bias


def whitened(X: Array) -> tuple[Array, Array, Array]:
    """Return the rows with mean 0 and nearly unit covariance, their old mean, and the whitening matrix.

    The median direction is taken for noise, and those that vary no more than it are not magnified.
    """
    centred = X - (mean := X.mean(axis=0))
    variances, axes = np.linalg.eigh(centred.T @ centred / len(X))
    whitening = axes / np.sqrt(
        np.maximum(variances, 0) + max(np.median(variances), variances.mean() / 50) / 2 + 1e-12
    )
    return centred @ whitening, mean, whitening


def gaussian_em(Z: Array, proba: Array, known: Array, steps: int) -> tuple[Array, Array]:
    """Fit linear discriminant analysis by EM to `whitened` rows. The `known` rows keep their `proba`."""
    targets = proba[known]
    for _ in range(steps):
        counts = proba.sum(axis=0, dtype=np.float64) + 1
        means, shares = proba.T @ Z / counts[:, None], counts / (len(Z) + len(counts))
        # The classes' shared covariance is I − MᵀΠM, whose inverse takes only a solve between classes.
        W = means.T @ np.linalg.inv(np.eye(len(means)) - shares[:, None] * (means @ means.T))
        W, bias = W.astype(np.float32), (np.log(shares) - (means * W.T).sum(axis=1) / 2).astype(np.float32)
        proba = softmax(Z @ W + bias)
        proba[known] = targets
    return W, bias

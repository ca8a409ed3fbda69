"""The weighted cross-entropy of softmax outputs (thesis, eq. 5.1), its residuals and its Newton step."""

import numpy as np

from ecb_dask.kernels.arrays import Array, row_sums, stochastic_rows


def _shifted(scores: Array) -> Array:
    # Reducing a short last axis is slow; its transpose is not.
    return scores - np.ascontiguousarray(scores.T).max(axis=0)[:, None]


def softmax(scores: Array) -> Array:
    return stochastic_rows(np.exp(np.maximum(_shifted(scores), -60)))


def loss_weights(density: Array, n_labels: int, unlabelled_weight: float) -> Array:
    """Return the rows' weights: 1/L for each labelled row, and then λ·max(q)/U for each unlabelled one."""
    unlabelled = unlabelled_weight * density / max(len(density), 1)
    return np.concatenate([np.full(n_labels, 1 / n_labels), unlabelled])


def cross_entropy(scores: Array, targets: Array, weights: Array) -> float:
    shifted = _shifted(scores)
    return float(weights @ (np.log(row_sums(np.exp(shifted))) - row_sums(targets * shifted)))


def gradient(scores: Array, targets: Array, weights: Array) -> Array:
    """Return the gradient of `cross_entropy` by the scores, which is minus the residuals of eq. 5.6."""
    return weights[:, None] * (softmax(scores) - targets)


def multiplier_hessian(scores: Array, outputs: Array, weights: Array) -> Array:
    """Return the Hessian of the loss at `scores + β·outputs` by β, which has one entry a class (eq. 5.9)."""
    moved = softmax(scores) * outputs
    weighted = weights[:, None] * moved
    return np.diag((weighted * outputs).sum(axis=0)) - weighted.T @ moved


def newton_multipliers(scores: Array, outputs: Array, targets: Array, weights: Array) -> Array:
    """Return β of eq. 5.7: one Newton step from 0, halved until the loss falls."""
    scores, outputs = scores.astype(np.float64), outputs.astype(np.float64)
    slope = (gradient(scores, targets, weights) * outputs).sum(axis=0)
    hessian = multiplier_hessian(scores, outputs, weights)
    # H is singular with two classes, and nearly so for a class that the learner leaves alone.
    damping = 1e-2 * np.trace(hessian) / len(hessian) + 1e-300
    beta = -np.linalg.solve(hessian + damping * np.eye(len(hessian)), slope)
    before = cross_entropy(scores, targets, weights)
    for _ in range(20):
        if cross_entropy(scores + beta * outputs, targets, weights) < before:
            return beta
        beta /= 2
    return np.zeros_like(beta)


def share_offsets(scores: Array, shares: Array) -> Array:
    """Return what to add to each class's score so that its mean probability is its share."""
    offsets = np.zeros(scores.shape[1], np.float32)
    for _ in range(200):
        gap = np.log(shares / softmax(scores + offsets).mean(axis=0, dtype=np.float64))
        offsets += gap
        if np.abs(gap).max() < 1e-3:
            break
    return offsets

"""Kernel ridge regression on the smoothed components, and what it says around each held-out label."""

from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, one_hot, ranks_within
from ecb_dask.kernels.rbf import design_matrix
from ecb_dask.kernels.ridge import kernel_spectrum
from ecb_dask.models.labels import Labels
from ecb_dask.models.scorers import RBFNetwork
from ecb_dask.models.surroundings import ContextNetwork

MAX_CENTRES = 400  # every pixel of the image is compared with each


class ContextFit(NamedTuple):
    """Kernel ridge regressions on the same features, with one candidate for each penalty."""

    columns: Array
    scales: Array
    centres: Array
    weights: Array  # penalties × centres × classes
    biases: Array
    held_out: Array  # penalties × labels × ring offsets × classes: scores that never saw the label's group

    def network(self, penalties: Array, inverse_temperatures: Array, shares: Array) -> ContextNetwork:
        weights = np.hstack(list(self.weights[penalties] * inverse_temperatures[:, None, None]))
        bias = np.ravel(self.biases[penalties] * inverse_temperatures[:, None])
        # BLAS rounds differently for each memory order, and a loaded model has this one.
        arrays = self.centres, np.ones(len(self.centres)), weights, bias
        network = RBFNetwork("features", *(np.ascontiguousarray(array, np.float32) for array in arrays))
        return ContextNetwork(self.columns, self.scales, network, shares)


def fit_context(
    around: Array, labels: Labels, sample: Array, levels: Array, rng: np.random.Generator
) -> ContextFit:
    """Fit a kernel ridge regression for each penalty, and score around each label with its group held out.

    `around` is the labels' `Stencils.features`, and `levels` has the columns of each level to read. The
    levels count alike, and two pixels of the `sample` are on average one kernel width apart.
    """
    assert labels.groups is not None
    variances = sample[:, levels].var(axis=0).sum(axis=1)
    scales = np.repeat((2 * len(levels) * variances + 1e-12) ** -0.5, levels.shape[1]).astype(np.float32)
    order = rng.permutation(len(labels.codes))
    order = order[np.argsort(ranks_within(labels.codes[order]), kind="stable")]  # Every class gets centres.
    around, groups = around[order][..., levels.ravel()] * scales, labels.groups[order]
    centres = around[:MAX_CENTRES, 0]
    gammas = np.ones(len(centres), np.float32)

    kernel = design_matrix(around[:, 0], centres, gammas)
    U, values, to_weights = kernel_spectrum(kernel)
    targets, n_labels = one_hot(labels.codes[order], labels.n_classes), len(order)
    shares, mean_kernel = targets.mean(axis=0, dtype=np.float64), kernel.mean(axis=0, dtype=np.float64)
    gains = 1 / (values + np.array(TUNING.context_penalties)[:, None] * values.sum() / n_labels)
    loadings = gains[:, :, None] * (U.T @ (targets - shares))
    residuals = targets - shares - (U * values) @ loadings
    weights = to_weights @ loadings

    held_out = np.empty((len(gains), *around.shape[:2], labels.n_classes), np.float32)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        design = design_matrix(around[members].reshape(-1, around.shape[2]), centres, gammas) - mean_kernel
        # Leaving a group out is the same as replacing its targets by what the others predict for it.
        hat = 1 / n_labels + (U[members] * (gains * values)[:, None]) @ U[members].T
        errors = np.linalg.solve(np.eye(len(members)) - hat, residuals[:, members])
        weights_without = weights - to_weights @ (gains[:, :, None] * (U[members].T @ errors))
        scores = design @ weights_without + shares - errors.sum(axis=1, keepdims=True) / n_labels
        held_out[:, order[members]] = scores.reshape(len(gains), len(members), *held_out.shape[2:])
    return ContextFit(levels.ravel(), scales, centres, weights, shares - mean_kernel @ weights, held_out)

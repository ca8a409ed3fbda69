"""Calibrate the smoothed probabilities."""

import numpy as np
from scipy.optimize import minimize_scalar

from ecb_dask.algorithms.evidence.estimate import LOG_FACTORS
from ecb_dask.algorithms.spatial.blend import HeldOutLabels
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.models.surroundings import tempered


def map_inverse_temperature(held_out: Array, tested: HeldOutLabels) -> float:
    """Return the inverse temperature with the least Brier score on the held-out labels.

    One more label, of any class, is assumed, so that a few right ones do not lead to certainty.
    """
    if not len(held_out):
        return 1.0
    n, n_classes = tested.n_independent, held_out.shape[1]
    targets = (n * one_hot(tested.codes, n_classes) + 1 / n_classes) / (n + 1)

    def loss(log_factor: float) -> float:
        briers = ((tempered(held_out, np.exp(log_factor)) - targets) ** 2).sum(axis=1)
        return float(np.average(briers, weights=tested.weights) + log_factor**2 / n)

    return float(np.exp(minimize_scalar(loss, bounds=LOG_FACTORS).x))

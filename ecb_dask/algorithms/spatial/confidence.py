"""Calibrate the smoothed probabilities, and estimate the map's error from them."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import beta

from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.spatial.blend import HeldOutLabels
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.loss import share_offsets
from ecb_dask.models.scorers import log_scores
from ecb_dask.models.surroundings import Surroundings, tempered

WIDEST_FACTOR = 10  # between the scores before and after


def calibrate_map(
    surroundings: Surroundings,
    held_out: Array,
    tested: HeldOutLabels,
    sample: Array,
    label_shares: Array,
    settings: Settings,
) -> Surroundings:
    """`held_out` has the `tested` labels' smoothed probabilities, and `sample` those of unlabelled pixels."""
    inverse_temperature = _inverse_temperature(held_out, tested)
    if settings.class_prior is not None:
        offsets = share_offsets(np.float32(inverse_temperature) * log_scores(sample), settings.class_prior)
    else:
        # Part of one EM step (Saerens et al. 2002), from the labels' shares towards the image's.
        ratios = tempered(sample, inverse_temperature).mean(axis=0) / np.maximum(label_shares, 1e-30)
        offsets = TUNING.share_step * np.log(ratios, out=np.zeros_like(ratios), where=label_shares > 0)
    return replace(surroundings, inverse_temperature=inverse_temperature, offsets=offsets.astype(np.float32))


def _inverse_temperature(held_out: Array, tested: HeldOutLabels) -> float:
    """That of the least Brier score. One more label, of any class, keeps a few right ones from certainty."""
    if not len(held_out):
        return 1.0
    n, n_classes = tested.n_independent, held_out.shape[1]
    targets = (n * one_hot(tested.codes, n_classes) + 1 / n_classes) / (n + 1)

    def loss(log_factor: float) -> float:
        brier = ((tempered(held_out, np.exp(log_factor)) - targets) ** 2).sum(axis=1).mean()
        return float(brier + TUNING.temperature_prior * log_factor**2 / n)

    return float(np.exp(minimize_scalar(loss, bounds=np.log([1 / WIDEST_FACTOR, WIDEST_FACTOR])).x))


def map_error(sample: Array, n_independent: float, untested: float) -> tuple[float, tuple[float, float]]:
    """From a sample's calibrated probabilities, with a 90% interval as if counted on so many labels.

    Its upper end takes the share of the labels that could not be tested for missed.
    """
    if not n_independent:
        return 0.5, (0.0, 1.0)
    error = max(1 - float(sample.max(axis=1).mean(dtype=np.float64)), 0)
    n, worst = n_independent, error + untested * (1 - error)
    low = beta.ppf(0.05, n * error, n * (1 - error) + 1) if n * error > 1 else 0  # a map may be all right
    high = beta.ppf(0.95, n * worst + 1, n * (1 - worst))
    return error, (float(low), float(high))

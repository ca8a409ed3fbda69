"""Calibrate the smoothed probabilities, and estimate the map's error from them."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import beta

from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.spatial.blend import Witnesses
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.loss import share_offsets
from ecb_dask.models.scorers import log_scores
from ecb_dask.models.surroundings import Surroundings, sharpened

WIDEST_FACTOR = 10  # between the scores before and after


def calibrate(
    surroundings: Surroundings,
    held_out: Array,
    witnesses: Witnesses,
    sample: Array,
    label_shares: Array,
    settings: Settings,
) -> Surroundings:
    """`held_out` has the witnesses' smoothed probabilities, and `sample` those of unlabelled pixels."""
    sharpness = _sharpness(held_out, witnesses)
    if settings.class_prior is not None:
        offsets = share_offsets(np.float32(sharpness) * log_scores(sample), settings.class_prior)
    else:
        # Part of one EM step (Saerens et al. 2002), from the labels' shares towards the image's.
        ratios = sharpened(sample, sharpness).mean(axis=0) / np.maximum(label_shares, 1e-30)
        offsets = TUNING.share_step * np.log(ratios, out=np.zeros_like(ratios), where=label_shares > 0)
    return replace(surroundings, sharpness=sharpness, offsets=offsets.astype(np.float32))


def _sharpness(held_out: Array, witnesses: Witnesses) -> float:
    """That of the least Brier score. One more label, of any class, keeps a few right ones from certainty."""
    if not len(held_out):
        return 1.0
    n, n_classes = witnesses.n_independent, held_out.shape[1]
    targets = (n * one_hot(witnesses.codes, n_classes) + 1 / n_classes) / (n + 1)

    def loss(log_factor: float) -> float:
        brier = ((sharpened(held_out, np.exp(log_factor)) - targets) ** 2).sum(axis=1).mean()
        return float(brier + TUNING.sharpness_prior * log_factor**2 / n)

    return float(np.exp(minimize_scalar(loss, bounds=np.log([1 / WIDEST_FACTOR, WIDEST_FACTOR])).x))


def error_estimate(sample: Array, n_independent: float) -> tuple[float, tuple[float, float]]:
    """From a sample's calibrated probabilities, with a 90% interval as if counted on so many labels."""
    if not n_independent:
        return 0.5, (0.0, 1.0)
    error = float(np.clip(1 - sample.max(axis=1).mean(dtype=np.float64), 1e-9, 1))
    wrong, right = n_independent * error, n_independent * (1 - error)
    low = beta.ppf(0.05, wrong, right + 1) if wrong > 1 else 0  # one of the wrong is only the prior's
    return error, (float(low), float(beta.ppf(0.95, wrong + 1, right)))

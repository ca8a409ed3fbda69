"""How many of the unlabelled rows will be wrong.

Labels that were sought out, or whose class has few, are harder than other rows, so the share of them that is
missed misleads. But the link from a score to being right carries over: held-out labels set the temperature,
and the estimate is the mean confidence on the unlabelled rows.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import beta

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.scorers import log_scores

LOG_FACTORS = np.log([0.1, 10])  # the bounds of an inverse temperature's search
PRECISION_DOUBT = 0.15  # a standard deviation, beyond which a 90% interval is over half of the scale


def held_out_factor(
    held_out: Array, codes: Array, weights: Array | float = 1, n_labels: float = 0
) -> np.float32:
    """Return the inverse temperature with the least log loss on the held-out labels.

    A prior keeps a few labels from deciding it. With very many independent labels, `n_labels`, it moves to
    where the mean confidence is their accuracy.
    """
    if not len(codes):
        return np.float32(1)
    scores, true_class = log_scores(held_out), (np.arange(len(codes)), codes)

    def loss(log_factor: float) -> float:
        right = softmax(np.float32(np.exp(log_factor)) * scores)[true_class]
        return log_factor**2 - (weights * np.log(right)).sum(dtype=np.float64)

    factor = np.exp(minimize_scalar(loss, bounds=LOG_FACTORS).x)
    if n_labels > TUNING.most_evidence:
        # No one temperature suits every row, and so many labels tell the accuracy better than that fit does.
        matching = inverse_temperature_for(scores, float(np.mean(scores.argmax(axis=1) == codes)))
        factor *= (matching / factor) ** (1 - TUNING.most_evidence / n_labels)
    return np.float32(factor)


def inverse_temperature_for(scores: Array, confidence: float) -> float:
    """Return the inverse temperature at which the mean confidence is nearest to `confidence`."""

    def gap(log_factor: float) -> float:
        return abs(float(softmax(np.float32(np.exp(log_factor)) * scores).max(axis=1).mean()) - confidence)

    return float(np.exp(minimize_scalar(gap, bounds=LOG_FACTORS).x))


def expected_errors(proba: Array, answers: Array, unseen: float, n_labels: float) -> tuple[float, Array]:
    """Return the expected error, and each class's precision.

    `unseen` is the share of rows whose class has no label. A precision is NaN where it rests on too few
    labels: on those of `n_labels` that would fall among the rows given the class. A class that was sought out
    for labels may be far rarer than they suggest.
    """
    right = (1 - unseen) * proba[np.arange(len(proba)), answers].astype(np.float64)
    counts = np.bincount(answers, minlength=proba.shape[1])
    precision = np.bincount(answers, right, len(counts)) / np.where(counts > 0, counts, np.nan)
    trials = n_labels * counts / len(answers)
    doubt = beta.std(1 + trials * precision, 1 + trials * (1 - precision).clip(0))
    precision[doubt > PRECISION_DOUBT] = np.nan
    return float(np.clip(1 - right.mean(), 0, 1)), precision


def error_interval(
    error: float, n_labels: float, unseen: float = 0, unlike: float = 0, more_unseen: float = 0
) -> tuple[float, float]:
    """Return a 90% interval for the error, as if it had been counted (Clopper and Pearson).

    The `unseen` rows in it may not exist. Half of any `unlike` rows may be wrong too, and all `more_unseen`.
    """
    # The calibration's own bias does not shrink with more labels.
    trials = TUNING.trials_a_label * min(n_labels, TUNING.most_evidence)
    fewest, most = trials * (error - unseen) / (1 - unseen), trials * error
    low = beta.ppf(0.05, fewest, trials - fewest + 1) if fewest > 1 else 0
    high = beta.ppf(0.95, most + 1, trials - most) if most < trials else 1
    for share in (unlike / 2, more_unseen):
        high += (1 - high) * share
    return float(low * (1 - unlike)), float(high)

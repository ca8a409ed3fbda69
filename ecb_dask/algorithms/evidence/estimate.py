"""How many of the unlabelled rows will be wrong.

Labels that were sought out, or whose class has few, are harder than other rows, so the share of them that is
missed misleads. But the link from a score to being right carries over: held-out labels set the temperature,
and the estimate is the mean confidence on the unlabelled rows.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import beta

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, margins
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.scorers import log_scores

LOG_FACTORS = np.log([0.1, 10])  # the bounds of an inverse temperature's search


def held_out_factor(held_out: Array, codes: Array) -> np.float32:
    """The inverse temperature of least log loss, under a prior that keeps a few labels from deciding it."""
    if not len(codes):
        return np.float32(1)
    scores, own = log_scores(held_out), (np.arange(len(codes)), codes)

    def loss(log_factor: float) -> float:
        return log_factor**2 - np.log(softmax(np.float32(np.exp(log_factor)) * scores)[own]).sum(
            dtype=np.float64
        )

    return np.float32(np.exp(minimize_scalar(loss, bounds=LOG_FACTORS).x))


def sample_shares(scores: Array) -> Array:
    """Each class's share of the rows. A sample can miss a rare one, so each gets one more row (Laplace)."""
    return (softmax(scores).sum(axis=0, dtype=np.float64) + 1) / sum(scores.shape)


def estimated_offsets(scores: Array, label_shares: Array, n_labels: float) -> Array:
    """What moves probabilities from the labels' class shares to the rows' own (Saerens et al. 2002).

    EM run to its end starves rare classes. So it takes a few steps, and shrinks each (James and Stein) by
    what labels drawn at random and a blunt model would show even with no difference in the shares.
    """
    offsets = np.zeros(len(label_shares), np.float32)
    noise = TUNING.share_noise**2 + (len(label_shares) - 1) / (2 * max(n_labels, 1))
    # Probabilities that hardly differ between rows cannot tell the shares, and any offset would swamp them.
    proba = softmax(scores)
    explained = proba.var(axis=0).sum() / max(1 - np.sum(proba.mean(axis=0) ** 2), 1e-9)
    telling = min(2 * explained, 1) * min(n_labels / TUNING.enough_labels, 1)
    for _ in range(TUNING.share_steps):
        gaps = np.log(sample_shares(scores + offsets) / label_shares)
        gaps -= label_shares @ gaps
        kept = (1 - noise / max(label_shares @ gaps**2, noise)) * telling
        offsets = (kept * gaps).astype(np.float32)
    return _within_margin(offsets, scores)


def _within_margin(offsets: Array, scores: Array) -> Array:
    """Probabilities level off short of 1, so offsets wider than the surest row's margin empty a class."""
    ratio = max(float(np.ptp(offsets)), 1e-6) / max(float(margins(scores).max()), 1e-6)
    return offsets * np.float32(np.tanh(ratio) / ratio)


def expected_errors(proba: Array, answers: Array, unseen: float = 0) -> tuple[float, Array]:
    """The error, and each class's precision; NaN if it is given no row. `unseen` rows have no class here."""
    right = (1 - unseen) * proba[np.arange(len(proba)), answers].astype(np.float64)
    counts = np.bincount(answers, minlength=proba.shape[1])
    precision = np.bincount(answers, right, len(counts)) / np.where(counts, counts, np.nan)
    return float(np.clip(1 - right.mean(), 0, 1)), precision


def error_interval(
    error: float, n_labels: float, unseen: float = 0, unlike: float = 0, more_unseen: float = 0
) -> tuple[float, float]:
    """90%, as if the error were counted (Clopper and Pearson).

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

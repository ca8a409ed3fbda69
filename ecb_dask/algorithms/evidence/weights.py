"""The labels weigh the views, and say how well the result will do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
from scipy.special import gammaln
from scipy.stats import beta

from ecb_dask.algorithms.views import Candidates, LabelledSet
from ecb_dask.kernels.arrays import Array, row_sums
from ecb_dask.kernels.loss import softmax

INVERSE_TEMPERATURES = np.array([1, 2, 4, 8, 16], np.float32)
# Held-out losses overlap and every view is somewhat wrong, so evidence grows as the root of the labels.
STRENGTH = 3.2
MOST_EVIDENCE = 250  # labels; more would single out one of several good views, whose mean is better
LOSS_FLOOR = 0.25  # keeps one lucky label from deciding between views that are all nearly right
SHARE_OF_LABELS = 0.75  # held-out errors share their training labels, and so vary as fewer trials would
MOST_MEMBERS = 24
NEGLIGIBLE = 0.02  # against the weightiest member


class Member(NamedTuple):
    view: int
    candidate: int
    heat: float
    share: float


class Verdict(NamedTuple):
    members: list[Member]
    held_out: Array  # each judged label's probabilities, with no say of its own in the weights either


def weigh(fits: Sequence[Candidates], given: LabelledSet) -> Verdict:
    """Weigh every candidate of every view by its prior and its held-out Brier score."""
    targets, telling = given.targets[: given.n_judged], _telling(given)
    units = np.unique(given.units[: given.n_judged], return_inverse=True)[1]
    names = [(view, i) for view, fit in enumerate(fits) for i in range(fit.held_out.shape[1])]
    scores = [fits[view].held_out[:, i] for view, i in names]
    prior = np.concatenate([fit.prior * _candidate_priors(fit.held_out.shape[1], given) for fit in fits])

    # Units × candidates × heats. Row u of `loss` leaves unit u out, and its last row leaves none out.
    briers = [
        [row_sums((softmax(heat * s) - targets) ** 2) * telling for heat in INVERSE_TEMPERATURES]
        for s in scores
    ]
    by_unit = np.array([[np.bincount(units, b) for b in heats] for heats in briers]).transpose(2, 0, 1)
    sizes = np.bincount(units, telling)
    remaining = np.maximum(sizes.sum() - np.r_[sizes, 0], 1)[:, None, None]
    loss = (by_unit.sum(axis=0) - np.concatenate([by_unit, 0 * by_unit[:1]])) / remaining

    support = -STRENGTH * np.sqrt(min(_independent(sizes), MOST_EVIDENCE)) * np.log(loss + LOSS_FLOOR)
    heats = INVERSE_TEMPERATURES[support.argmax(axis=2)]
    weights = scipy.special.softmax(np.log(prior) + support.max(axis=2), axis=1)
    held_out = sum(weights[units, i, None] * softmax(heats[units, i, None] * s) for i, s in enumerate(scores))
    return Verdict(_members(fits, names, heats[-1], weights[-1]), np.asarray(held_out, np.float32))


def _candidate_priors(count: int, given: LabelledSet) -> Array:
    """Every second candidate is standardised, which takes the classes to be of one size.

    The labels' counts give the odds of that, against any other shares.
    """
    counts = given.targets.sum(axis=0, dtype=np.float64) * (given.units.max() + 1) / len(given.units)
    n, n_classes = counts.sum(), len(counts)
    any_shares = gammaln(n_classes) + gammaln(counts + 1).sum() - gammaln(n + n_classes)
    even = np.clip(scipy.special.expit(-n * np.log(n_classes) - any_shares), 0.1, 0.6)
    priors = np.resize([1 - even, even], count)
    return priors / priors.sum()


def _members(
    fits: Sequence[Candidates], names: list[tuple[int, int]], heats: Array, weights: Array
) -> list[Member]:
    views = np.array([view for view, _ in names])
    weights = weights * (np.bincount(views, weights) >= [fit.least_weight for fit in fits])[views]
    kept = np.argsort(-weights, kind="stable")[:MOST_MEMBERS]
    kept = kept[weights[kept] > NEGLIGIBLE * weights.max()]
    return [
        Member(names[i][0], names[i][1], float(heats[i]), float(weights[i] / weights[kept].sum()))
        for i in kept
    ]


def _telling(given: LabelledSet) -> Array:
    """Which judged labels leave some of their class behind when held out. Every view misses the others."""
    codes = given.labels.codes
    classes_of_units = np.unique(np.column_stack([codes, given.units]), axis=0)[:, 0]
    return np.bincount(classes_of_units)[codes[: given.n_judged]] > 1


def _independent(sizes: Array) -> float:
    """How many independent labels units of these sizes are worth (Kish)."""
    return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1))


def error_estimate(held_out: Array, given: LabelledSet) -> tuple[float, tuple[float, float]]:
    """The held-out error, and its 90% interval (Clopper and Pearson), for which a group counts once."""
    wrong = held_out.argmax(axis=1) != given.labels.codes[: given.n_judged]
    telling = _telling(given)
    error = float(wrong[telling].mean()) if telling.any() else 0.5
    n = SHARE_OF_LABELS * _independent(np.bincount(given.units[: given.n_judged], telling))
    # A lone label may have been sought out, or may stand for classes that chance left out.
    worst = max(error, float(wrong.mean()))
    low = beta.ppf(0.05, n * error, n * (1 - error) + 1) if n * error > 0 else 0
    high = beta.ppf(0.95, n * worst + 1, n * (1 - worst)) if n * (1 - worst) > 0 else 1
    return error, (float(low), float(high))

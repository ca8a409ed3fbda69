"""The labels weigh the views: each candidate's prior, times a falling power of its held-out Brier score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views import Candidates, View
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.loss import softmax

INVERSE_TEMPERATURES = 2 ** np.arange(7, dtype=np.float32)
MAX_MEMBER_SCORES = 4000  # candidates × classes, that are worked out for every row
SLOW_FACTOR = 5  # of the weight that a slow view needs to be kept


class Weighing(NamedTuple):
    """The first three have an entry for every candidate of every view, in order."""

    views: Array  # the number of its view
    weights: Array  # they sum to 1, and the negligible are 0
    inverse_temperatures: Array
    held_out: Array  # each judged label's probabilities, with no say of its own in the weights either


def weigh(views: Sequence[View], fits: Sequence[Candidates], given: LabelledSet) -> Weighing:
    owners = np.repeat(np.arange(len(fits)), [len(fit.priors) for fit in fits])
    priors = np.concatenate([view.prior(given) * fit.priors for view, fit in zip(views, fits, strict=True)])
    scores = [own for fit in fits for own in fit.held_out.swapaxes(0, 1)]  # each is labels × classes
    units = np.unique(given.units[: given.n_judged], return_inverse=True)[1]

    losses = _brier_scores(scores, given.targets[: given.n_judged], units, given.testable)
    inverse_temperatures = INVERSE_TEMPERATURES[losses.argmin(axis=2)]  # (units + 1) × candidates
    if not given.testable.any():
        inverse_temperatures[:] = TUNING.untested_sharpness
    power = TUNING.strength * np.sqrt(min(given.n_independent, TUNING.most_evidence))
    support = np.log(priors) - power * np.log(losses.min(axis=2) + TUNING.loss_floor)
    weights = scipy.special.softmax(support, axis=1)

    held_out = np.zeros(scores[0].shape, np.float32)
    for i, own in enumerate(scores):
        held_out += weights[units, i, None] * softmax(inverse_temperatures[units, i, None] * own)
    least = np.array([TUNING.negligible * (SLOW_FACTOR if view.slow else 1) for view in views])
    kept = _pruned(weights[-1], owners, least, given.labels.n_classes)
    return Weighing(owners, kept, inverse_temperatures[-1], held_out)


def _brier_scores(scores: list[Array], targets: Array, units: Array, testable: Array) -> Array:
    """(Units + 1) × candidates × temperatures: row u leaves unit u out, and the last leaves none out."""
    sums = np.zeros((units.max() + 2, len(scores), len(INVERSE_TEMPERATURES)))
    for i, own in enumerate(scores):
        proba = softmax((INVERSE_TEMPERATURES[:, None, None] * own).reshape(-1, own.shape[1]))
        errors = proba.reshape(-1, *own.shape) - targets
        np.add.at(sums[:, i], units, testable[:, None] * np.einsum("tnc,tnc->nt", errors, errors))
    sizes = np.bincount(units, testable, len(sums))
    others = np.maximum(sizes.sum() - sizes, 1)
    return (sums.sum(axis=0) - sums) / others[:, None, None]


def _pruned(weights: Array, owners: Array, least: Array, n_classes: int) -> Array:
    weights = weights * (np.bincount(owners, weights) >= least)[owners]
    weights = weights * (weights > TUNING.negligible * weights.max())
    weights[np.argsort(-weights, kind="stable")[max(MAX_MEMBER_SCORES // n_classes, 1) :]] = 0
    return weights / weights.sum()

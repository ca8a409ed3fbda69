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
PANEL_EVIDENCE = 1 / 3  # of the usual, so that every view that is nearly as good has a say
PANEL_ROWS = 1000


class Weighing(NamedTuple):
    """The candidates' weights. The first three fields have an entry for every candidate of every view."""

    views: Array  # the number of its view
    weights: Array  # they sum to 1, and the negligible are 0
    inverse_temperatures: Array
    held_out: Array  # each judged label's probabilities, with no say of its own in the weights either
    unseen_disagreement: float  # the share of rows on which views differ, beyond what held-out labels show


def weigh(views: Sequence[View], fits: Sequence[Candidates], given: LabelledSet) -> Weighing:
    """Weigh every candidate of every view by its prior and its Brier score on the held-out labels."""
    owners = np.repeat(np.arange(len(fits)), [len(fit.priors) for fit in fits])
    priors = np.concatenate([view.prior(given) * fit.priors for view, fit in zip(views, fits, strict=True)])
    scores = [each for fit in fits for each in fit.held_out.swapaxes(0, 1)]  # each is labels × classes
    units = np.unique(given.units[: given.n_judged], return_inverse=True)[1]

    losses = _brier_scores(scores, given.targets[: given.n_judged], units, given.weights)
    inverse_temperatures = INVERSE_TEMPERATURES[losses.argmin(axis=2)]  # (units + 1) × candidates
    if not given.testable.any():
        inverse_temperatures[:] = TUNING.untested_sharpness
    power = TUNING.strength * np.sqrt(min(given.n_independent, TUNING.most_evidence))
    evidence = -power * np.log(losses.min(axis=2) + TUNING.loss_floor)

    # The labels speak only for rows like them. For the others, a view that models the rows is the best bet.
    panel = scipy.special.softmax(np.log(priors) + PANEL_EVIDENCE * evidence[-1])
    on_rows, unseen = _disagreement(fits, owners, panel, inverse_temperatures[-1], given)
    alike = (1 - unseen / max(on_rows, 1e-9)) ** 2
    adapts = np.array([view.adapts for view in views])[owners]
    by_rows = adapts * scipy.special.softmax(
        np.log(priors) + alike * evidence - 2 * np.log(alike) * adapts, axis=1
    )
    by_labels = scipy.special.softmax(np.where(adapts, -np.inf, np.log(priors) + evidence), axis=1)
    weights = by_rows + by_labels * (1 - by_rows.sum(axis=1, keepdims=True))

    held_out = np.zeros(scores[0].shape, np.float32)
    for i, candidate in enumerate(scores):
        held_out += weights[units, i, None] * softmax(inverse_temperatures[units, i, None] * candidate)
    least = np.array([TUNING.negligible * (SLOW_FACTOR if view.slow else 1) for view in views])
    kept = _pruned(weights[-1], owners, least, given.labels.n_classes)
    return Weighing(owners, kept, inverse_temperatures[-1], held_out, unseen)


def _disagreement(
    fits: Sequence[Candidates], owners: Array, panel: Array, inverse_temperatures: Array, given: LabelledSet
) -> tuple[float, float]:
    """Return how often a candidate differs from the `panel`'s answer on an unlabelled row, and the excess.

    The excess is over the rate on held-out labels, and beyond chance. Views that agree at labels and differ
    elsewhere are guessing there (Jiang et al. 2022).
    """
    rows = np.flatnonzero(given.unlabelled)[:PANEL_ROWS]
    if not len(rows) or not given.testable.any():
        return 0, 0
    panel = panel * (panel > TUNING.negligible * panel.max())
    used, reference = np.unique(owners[panel > 0]), given.reference.subset(rows)
    on_rows = np.hstack([fits[i].scores(reference, given.smoothed_reference[rows]) for i in used])
    taken = np.isin(owners, used)
    weights, factors = panel[taken] / panel.sum(), inverse_temperatures[taken]

    def rate(scores: Array, of_rows: Array | None = None) -> float:
        proba = sum(weights[i] * softmax(factors[i] * scores[:, i]) for i in np.flatnonzero(weights))
        differing = (scores.argmax(axis=2) != np.argmax(proba, axis=1)[:, None]) @ weights
        return float(np.average(differing, weights=of_rows))

    among_rows = rate(on_rows.reshape(len(rows), -1, given.labels.n_classes))
    among_labels = rate(
        np.hstack([fits[i].held_out[given.testable] for i in used]), given.weights[given.testable]
    )
    # About a third of the panel differs on a row in dispute, which sets the variance of a rate.
    chance = 2 * np.sqrt(among_rows / 3 * (1 / given.n_independent + 1 / len(rows)))
    return among_rows, max(among_rows - among_labels - chance, 0)


def _brier_scores(scores: list[Array], targets: Array, units: Array, weights: Array) -> Array:
    """Return the mean Brier scores, as (units + 1) × candidates × temperatures.

    Row u leaves unit u out, and the last row leaves none out.
    """
    sums = np.zeros((units.max() + 2, len(scores), len(INVERSE_TEMPERATURES)))
    for i, candidate in enumerate(scores):
        proba = softmax((INVERSE_TEMPERATURES[:, None, None] * candidate).reshape(-1, candidate.shape[1]))
        errors = proba.reshape(-1, *candidate.shape) - targets
        np.add.at(sums[:, i], units, weights[:, None] * np.einsum("tnc,tnc->nt", errors, errors))
    sizes = np.bincount(units, weights, len(sums))
    others = np.maximum(sizes.sum() - sizes, 1)
    return (sums.sum(axis=0) - sums) / others[:, None, None]


def _pruned(weights: Array, owners: Array, least: Array, n_classes: int) -> Array:
    """Drop the views that weigh less than `least`. A light candidate leaves its weight to its view."""
    totals, best = np.bincount(owners, weights), np.zeros(len(least))
    np.maximum.at(best, owners, weights)
    kept = weights * (weights >= np.minimum(best, TUNING.negligible / 2)[owners])
    kept *= ((totals >= least) * totals / np.maximum(np.bincount(owners, kept), 1e-300))[owners]
    kept[np.argsort(-kept, kind="stable")[max(MAX_MEMBER_SCORES // n_classes, 1) :]] = 0
    return kept / kept.sum()

"""What a labelled sample says of the whole population, in the manner of Olofsson et al. (2014).

The population's answers are known, so a class's total is its right answers, found among the rows given that
answer, plus its missed rows, found among the others. Each part has its own bounds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ecb_dask.kernels.arrays import Array
from ecb_dask.review.audit.design import Sample
from ecb_dask.review.audit.intervals import (
    RISK,
    Bound,
    lower_part,
    lower_share,
    margin_of_sum,
    upper_share,
    variance_of_total,
)

BLANK = -1  # in place of the true class of a drawn row that got no label


class Interval(NamedTuple):
    """An estimate with its bounds. The estimate is NaN where no audited row bears on it."""

    estimate: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Estimates:
    """What an audit says of all the answered rows."""

    error: Interval
    precision: Interval  # this and the next three have one entry a class
    recall: Interval
    total: Interval
    standard_error: Array  # of the total
    cells: tuple[Array, Array]  # the answer and true class of each cell of the confusion matrix that was seen
    confusion: Interval  # rows in each of those cells


def estimate(sample: Sample, truth: Array, answered: Array) -> Estimates:
    """Estimate the error, each class's figures and the confusion matrix from a sample's true classes.

    `answered` counts the population's rows for each class in `truth`. A row with no label widens the bounds:
    it counts for whichever side is worse, because rows that are hard to label are seldom a fair sample.
    """
    guess, classes, blank = sample.answers.codes, np.arange(len(answered)), (truth == BLANK)[:, None]
    weights, others = filled_weights(sample, truth), answered.sum() - answered
    given, true = guess[:, None] == classes, truth[:, None] == classes

    def bounds(yes: Array, among: Array, sizes: Array) -> tuple[Bound, Bound]:
        low = lower_share(sample, yes & ~blank, among, sizes, RISK / 2)
        return low, upper_share(sample, yes | blank, among, sizes, RISK / 2)

    wrong = (truth != guess)[:, None]
    error_low, error_high = bounds(wrong, np.ones_like(wrong), answered.sum(keepdims=True))
    error = _interval(weights @ wrong / weights.sum(), error_low.end, error_high.end)

    right_low, right_high = bounds(true, given, answered)
    missed_low, missed_high = (bound.times(others) for bound in bounds(true, ~given, others))
    hits_low, hits_high = right_low.times(answered), right_high.times(answered)
    matrix = confusion_matrix(guess, truth, weights, answered)
    seen = (weights @ given) > 0
    totals, hits = matrix.sum(axis=0), matrix.diagonal()
    with np.errstate(invalid="ignore", divide="ignore"):
        precision = np.where(seen, hits / answered, np.nan)
        recall = np.where(weights @ true > 0, hits / totals, np.nan)

    cells = np.nonzero(matrix * seen[:, None])
    cell_low, cell_high = (
        bound.times(answered[cells[0]])
        for bound in bounds(true[:, cells[1]], given[:, cells[0]], answered[cells[0]])
    )
    # Known totals of the answers take their part out of the variance; within strata of one answer it is none.
    residuals = true - (matrix / np.maximum(answered, 1)[:, None])[guess]
    return Estimates(
        error=Interval(*(end[0] for end in error)),
        precision=_interval(precision, right_low.end, right_high.end),
        recall=_interval(recall, lower_part(hits_low, missed_high), 1 - lower_part(missed_low, hits_high)),
        total=_interval(
            totals,
            hits_low.centre + missed_low.centre - margin_of_sum(hits_low, missed_low),
            hits_high.centre + missed_high.centre + margin_of_sum(hits_high, missed_high),
        ),
        standard_error=np.sqrt(variance_of_total(sample, residuals)),
        cells=(cells[0], cells[1]),
        confusion=_interval(matrix[cells], cell_low.end, cell_high.end),
    )


def filled_weights(sample: Sample, truth: Array) -> Array:
    """Return the weights for point estimates, in which a stratum's labelled rows stand for its blank ones."""
    filled = truth != BLANK
    share_filled = np.bincount(sample.strata, filled) / np.maximum(np.bincount(sample.strata), 1)
    return np.divide(sample.weights, share_filled[sample.strata], out=np.zeros(len(truth)), where=filled)


def confusion_matrix(guess: Array, truth: Array, weights: Array, answered: Array) -> Array:
    """Estimate the rows by answer and true class. An answer that no audited row has is taken to be right."""
    matrix = np.zeros((len(answered), len(answered)))
    np.add.at(matrix, (guess, truth), weights)
    unseen = np.flatnonzero(matrix.sum(axis=1) == 0)
    matrix[unseen, unseen] = 1
    return matrix * (answered / matrix.sum(axis=1))[:, None]


def _interval(estimate: Array, low: Array, high: Array) -> Interval:
    return Interval(estimate, np.fmin(np.maximum(low, 0), estimate), np.fmax(high, estimate))

"""Finds the lowest confidence above which an audit proves the error small, by Learn then Test (2021)."""

from typing import NamedTuple

import numpy as np

from ecb_dask.kernels.arrays import Array
from ecb_dask.review.audit.design import Sample
from ecb_dask.review.audit.intervals import RISK, upper_share
from ecb_dask.review.audit.population import LEVELS, Population

STEPS = 50  # each threshold keeps 2% more of the rows than the last
FIRST_MISTAKES = 6  # testing starts where an error at the limit would put so many mistakes in the audit
RESTART = 4  # and starts again wherever the audited rows are so many times more


class Threshold(NamedTuple):
    """The least confidence of the answers that are kept, and how many they are."""

    confidence: float  # infinite where no answer can be kept
    n_kept: int


def safe_threshold(population: Population, sample: Sample, wrong: Array, max_error: float) -> Threshold:
    """Find a threshold such that, with probability 1 − `RISK`, at most `max_error` of those kept are wrong.

    Thresholds are tested from the surest down. One that passes leaves its share of the risk to the next, and
    one that fails loses it (Wiens's fallback procedure). So all the tests together run `RISK`, however
    confidence behaves.
    """
    kept = np.cumsum(population.counts.sum(axis=0)[::-1])[::-1]
    starts = _levels_keeping(_starting_shares(len(wrong), max_error), kept)
    levels = np.union1d(_levels_keeping(np.arange(1, STEPS + 1) / STEPS, kept), starts)[::-1]
    # The risk is split evenly among the starts. bounds[i, j] is that of levels[j] with i + 1 parts of it.
    risks = RISK * np.arange(1, len(starts) + 1)[:, None] / len(starts)
    among = sample.answers.levels[:, None] >= levels
    bounds = upper_share(sample, wrong[:, None], among, kept[levels], risks).end
    best, parts = Threshold(np.inf, 0), 0
    for place, level in enumerate(levels):
        parts += int(np.sum(starts == level))
        if parts and bounds[parts - 1, place] <= max_error:
            best = Threshold(float(LEVELS[level]), int(kept[level]))
        else:
            parts = 0
    return best


def least_rows(max_error: float) -> int:
    """Return how many audited rows it takes to prove `max_error`, if none of them is wrong."""
    return int(np.ceil(np.log(RISK) / np.log1p(-max_error)))


def _starting_shares(n_audited: int, max_error: float) -> Array:
    """Return the shares of the rows at which a sequence of tests starts. They depend on no label.

    Among fewer rows than the first, one unlucky mistake would end the sequence.
    """
    first = max(min(FIRST_MISTAKES / max_error, n_audited / 2), 1.2 * least_rows(max_error))
    sizes = first * float(RESTART) ** np.arange(16)
    return sizes[sizes <= n_audited] / n_audited if first <= n_audited else np.ones(1)


def _levels_keeping(shares: Array, kept: Array) -> Array:
    """Return the highest level of confidence that keeps each share of the rows."""
    return np.searchsorted(-kept, -shares * kept[0], "right") - 1

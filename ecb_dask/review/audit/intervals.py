"""Confidence bounds from a stratified sample, which hold with small counts too.

Every function bounds many shares at once. `yes` and `among` are boolean arrays (sampled rows, shares): a
share is that of the rows with `yes`, out of those with `among`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import betaincinv

from ecb_dask.kernels.arrays import Array
from ecb_dask.review.audit.design import Sample

RISK = 0.1  # every guarantee holds with 90% confidence
SUMMED_ROWS = 100_000  # up to so many unseen rows, their distribution is summed count by count
LEAST_DOUBT = 0.5  # a few rows of each stratum may agree by luck, so strata at most double a sample's worth


class Bound(NamedTuple):
    """One end of an interval, and the estimate from which it was reached."""

    centre: Array
    end: Array

    @property
    def margin(self) -> Array:
        return np.abs(self.end - self.centre)

    def times(self, sizes: Array) -> "Bound":
        return Bound(sizes * self.centre, sizes * self.end)


def variance_of_total(sample: Sample, values: Array) -> Array:
    """Return the variance of Σ weight × value, corrected for finite strata (Cochran 1977, §5.3)."""
    n_rows, takes = len(sample.strata), np.bincount(sample.strata)
    members = sp.csr_array((np.ones(n_rows), (sample.strata, np.arange(n_rows))))
    # A stratum of one row shows no spread, so its value counts in full.
    means = (members @ values) / np.where(takes > 1, takes, np.inf)[:, None]
    unbiased = (takes / np.maximum(takes - 1, 1))[sample.strata]
    return (sample.weights * (sample.weights - 1) * unbiased) @ (values - means[sample.strata]) ** 2


def upper_share(sample: Sample, yes: Array, among: Array, sizes: Array, risk: float | Array) -> Bound:
    """Return a bound that the share of `yes` among the `sizes` rows of `among` exceeds with chance `risk`.

    The sampled rows are known, so only the unseen ones need a bound. It is a quantile of the beta-binomial
    distribution that fits the sample with one more yes. For a uniform sample that is the exact hypergeometric
    bound, which for many rows becomes Clopper and Pearson's. In a stratified one, the added row stands for as
    many unseen rows as a typical no does, as in Fay and Feuer (1997).
    """
    yes, no = yes & among, ~yes & among
    share = _ratio(sample.weights @ yes, sample.weights @ among, otherwise=1)
    n_unseen = sizes - among.sum(axis=0)

    # Each sampled row stands for some unseen ones, and adds to the variance by `leverage`.
    stands_for = sample.weights - 1
    leverage = sample.weights * stands_for
    added = _ratio(stands_for**2 @ no, stands_for @ no, otherwise=0)
    total = stands_for @ among
    mean = _ratio(stands_for @ yes + added, total + added, otherwise=1)
    spread = variance_of_total(sample, yes - share * among) * (1 - 1 / len(sample.weights))
    spread += (leverage @ among) * (mean - share) ** 2 + added * (added + 1) * (1 - mean) ** 2
    # The unseen rows would vary even if their chance of a yes were known. The rest is doubt of that chance.
    doubt = _ratio(spread, mean * (1 - mean) * (total + added), otherwise=1) - 1
    effective_rows = _ratio(total + added, np.maximum(doubt, LEAST_DOUBT * added), otherwise=1)

    most = _most_yeses(n_unseen, mean * effective_rows, (1 - mean) * effective_rows, risk)
    return Bound(
        share,
        np.maximum(_ratio(yes.sum(axis=0) + most, np.broadcast_to(sizes, most.shape), otherwise=1), share),
    )


def lower_share(sample: Sample, yes: Array, among: Array, sizes: Array, risk: float) -> Bound:
    """Return the lower bound that matches `upper_share`."""
    of_no = upper_share(sample, ~yes, among, sizes, risk)
    return Bound(1 - of_no.centre, 1 - of_no.end)


@partial(np.vectorize, otypes=[float])
def _most_yeses(n: int, a: float, b: float, risk: float) -> float:
    """Return the count that a beta-binomial variable exceeds with probability `risk` at most.

    SciPy's quantile sums from 0 again for every count that it tries, which takes too long.
    """
    if n == 0 or b <= 0:
        return n
    # A beta variable with the same mean and variance tells where the counts lie, and will do for many rows.
    shrink = max(n - 1, 1) / (n + a + b)
    first, near, last = n * betaincinv(a * shrink, b * shrink, [1e-12, 1 - risk, 1 - 1e-12])
    if n > SUMMED_ROWS:
        return np.ceil(near)
    counts = np.arange(max(int(first) - 8, 0), min(int(last) + 8, n) + 1)
    steps = counts[:-1]
    log_mass = np.append(0, np.cumsum(np.log((n - steps) * (steps + a) / (steps + 1) / (n - steps - 1 + b))))
    below = np.cumsum(np.exp(log_mass - log_mass.max()))
    return counts[np.searchsorted(below, (1 - risk) * below[-1])]


def margin_of_sum(first: Bound, second: Bound) -> Array:
    """Return the margin of the sum of two independent counts of rows.

    This is the method of variance estimates recovery (Zou and Donner 2008), which is meant for smooth
    quantities. A count's bound is followed by a gap of one row, which matters when few rows are unseen, so
    each margin takes in that row. The result is at most the two margins together.
    """
    return np.minimum(np.hypot(first.margin + 1, second.margin + 1), first.margin + second.margin)


def lower_part(part: Bound, rest: Bound) -> Array:
    """Return a lower bound on part / (part + rest), from a lower bound on one and an upper on the other.

    By the method of `margin_of_sum`, it is at the odds r for which the lower bound of part − r × rest is 0.
    """
    margin = np.minimum(part.margin + 1, part.centre)
    spare = part.centre**2 - margin**2
    root = np.sqrt(spare * (rest.margin + 1) ** 2 + (rest.centre * margin) ** 2)
    at_both_ends = _ratio(part.end, part.end + rest.end, otherwise=0)
    return np.maximum(_ratio(spare, spare + part.centre * rest.centre + root, otherwise=0), at_both_ends)


def _ratio(above: Array, below: Array, otherwise: float) -> Array:
    return np.divide(above, below, out=np.full(np.shape(below), float(otherwise)), where=below > 0)

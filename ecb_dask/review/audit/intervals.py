"""Confidence bounds from a stratified sample, which hold with small counts too.

Every function takes many questions at once: `yes` and `among` are (sampled rows, questions).
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import betaincinv

from ecb_dask.kernels.arrays import Array
from ecb_dask.review.audit.design import Sample

RISK = 0.1  # every guarantee holds with 90% confidence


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
    """Of Σ weight × value, with the correction for finite strata (Cochran 1977, §5.3)."""
    n_rows, takes = len(sample.strata), np.bincount(sample.strata)
    members = sp.csr_array((np.ones(n_rows), (sample.strata, np.arange(n_rows))))
    # A stratum of one row shows no spread, so its value counts in full.
    means = (members @ values) / np.where(takes > 1, takes, np.inf)[:, None]
    unbiased = (takes / np.maximum(takes - 1, 1))[sample.strata]
    return (sample.weights * (sample.weights - 1) * unbiased) @ (values - means[sample.strata]) ** 2


def upper_share(sample: Sample, yes: Array, among: Array, risk: float | Array) -> Bound:
    """A bound that the share of `yes` among the population's `among` exceeds with probability `risk`.

    Clopper and Pearson's bound is a quantile of the beta distribution that fits the sample with one more yes.
    So is this. The added row stands for as many unseen rows as a typical no does, as in Fay and Feuer (1997).
    """
    weights = sample.weights
    unseen = weights * (weights - 1)
    yes, no = yes & among, ~yes & among
    size, n_yes = weights @ among, weights @ yes
    share = _ratio(n_yes, size, otherwise=1)
    added = _ratio(unseen @ no, weights @ no, otherwise=0)
    mean = _ratio(n_yes + added, size + added, otherwise=1)
    spread = variance_of_total(sample, yes - share * among)
    spread += (unseen @ among) * (mean - share) ** 2 + (added * (1 - mean)) ** 2
    uncertain = (spread > 0) & (mean > 0) & (mean < 1)
    effective_rows = _ratio(mean * (1 - mean) * (size + added) ** 2, spread, otherwise=1)
    quantile = betaincinv(mean * effective_rows, (1 - mean) * effective_rows, 1 - risk)
    return Bound(share, np.where(uncertain, np.maximum(quantile, share), share))


def lower_share(sample: Sample, yes: Array, among: Array, risk: float) -> Bound:
    of_no = upper_share(sample, ~yes, among, risk)
    return Bound(1 - of_no.centre, 1 - of_no.end)


def margin_of_sum(first: Bound, second: Bound) -> Array:
    """For independent parts, by the method of variance estimates recovery (Zou and Donner 2008)."""
    return np.hypot(first.margin, second.margin)


def lower_part(part: Bound, rest: Bound) -> Array:
    """A lower bound on part / (part + rest), from a lower and an upper bound, by the same method.

    It is at the odds r for which the lower bound of part − r × rest is 0.
    """
    spare = part.centre**2 - part.margin**2
    root = np.sqrt(spare * rest.margin**2 + (rest.centre * part.margin) ** 2)
    return _ratio(spare, spare + part.centre * rest.centre + root, otherwise=0)


def _ratio(above: Array, below: Array, otherwise: float) -> Array:
    return np.divide(above, below, out=np.full(np.shape(below), float(otherwise)), where=below > 0)

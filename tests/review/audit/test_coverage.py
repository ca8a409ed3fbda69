"""How often an audit's interval holds, summed over every audit that can be drawn and not simulated."""

from collections import defaultdict

import numpy as np
import pytest
from scipy.stats import hypergeom

from ecb_dask.review.audit.design import Design
from ecb_dask.review.audit.estimates import estimate
from ecb_dask.review.audit.intervals import RISK, lower_share, upper_share
from ecb_dask.review.audit.population import LEVELS, Answers, Population

RUNS = [300, 301, 330, 400, 600, 1000, 3000, 10_000]


def audit_of(class_sizes, n, stratified):
    """The design and one draw, for answers whose confidence is spread over 200 levels."""
    codes = np.repeat(np.arange(len(class_sizes)), class_sizes)
    levels = np.concatenate([np.arange(size) * 200 // size for size in class_sizes])
    answers = Answers.of(0, codes, LEVELS[levels], np.empty(0, int))
    design = Design.plan(Population.of(answers, len(class_sizes)), n, stratified)
    return design, design.sample(answers, 0)


def rows_within(interval, size):
    return np.ceil(interval[0] * size - 1e-6), np.floor(interval[1] * size + 1e-6)


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("size", RUNS)
def test_a_uniform_audit_holds_for_every_number_of_mistakes(size, n):
    _, sample = audit_of([size], n, stratified=False)
    found, true = np.arange(n + 1), np.arange(size + 1)[:, None]
    errors = [estimate(sample, (np.arange(n) < k) * 1, np.array([size, 0])).error for k in found]
    low, high = rows_within(np.transpose(errors)[1:], size)
    chance = np.exp(hypergeom.logpmf(found, size, true, n))
    assert (chance * (high < true)).sum(axis=1).max() <= RISK / 2 + 1e-9
    assert (chance * (low > true)).sum(axis=1).max() <= RISK / 2 + 1e-9
    # Nor is it wider than it must be: a bound that rounding has not moved is itself a likely count.
    moved = (high == np.floor(found * size / n)) | (found == n)
    assert np.all(moved | (hypergeom.cdf(found, size, high, n) >= RISK / 2 - 1e-9))


@pytest.mark.parametrize("size", [400, 1000, 10_000])
def test_a_class_s_precision_holds_however_many_of_its_rows_are_drawn(size):
    rare = size // 10
    _, sample = audit_of([size - rare, rare], 300, stratified=False)
    guess = sample.answers.codes
    n, place = guess.sum(), np.cumsum(guess)
    found, true = np.arange(n + 1), np.arange(rare + 1)[:, None]
    precisions = [
        estimate(sample, guess * (place <= k), np.array([size - rare, rare])).precision for k in found
    ]
    low, high = rows_within(np.array(precisions)[:, 1:, 1].T, rare)
    held = np.exp(hypergeom.logpmf(found, rare, true, n)) * ((low <= true) & (true <= high))
    assert held.sum(axis=1).min() >= 1 - RISK - 1e-9


def outcomes(design, mistakes):
    """The mistakes found in each stratum, for every draw, and its chance.

    Strata of one size and take are alike to an interval, which sees only the sum of their counts and of the
    counts' squares; draws that agree in those are merged. The rarest are dropped, and so count as misses.
    """
    kinds = np.unique(np.c_[design.sizes, design.takes], axis=0, return_inverse=True)[1].ravel().tolist()
    draws = {(0,) * 2 * (max(kinds) + 1): [(), 1.0]}
    for kind, size, take, wrong in zip(kinds, design.sizes, design.takes, mistakes, strict=True):
        chances = hypergeom.pmf(np.arange(take + 1), size, wrong, take).tolist()
        merged = defaultdict(lambda: [None, 0.0])
        for sums, (counts, chance) in draws.items():
            for k, own in enumerate(chances):
                if chance * own > 1e-6:
                    key = (
                        *sums[: 2 * kind],
                        sums[2 * kind] + k,
                        sums[2 * kind + 1] + k * k,
                        *sums[2 * kind + 2 :],
                    )
                    merged[key][0] = (*counts, k)
                    merged[key][1] += chance * own
        draws = merged
    return map(np.array, zip(*draws.values(), strict=True))


PLACES = {
    "one in all": lambda sizes: np.arange(len(sizes)) == 0,
    "one in each of a few bands": lambda sizes: np.arange(len(sizes)) % 12 == 0,
    "one in every band": lambda sizes: np.ones(len(sizes)),
    "among the least sure": lambda sizes: np.ceil(sizes * np.pad([0.8, 0.5, 0.3, 0.1], (0, len(sizes) - 4))),
    "all of one band but one row": lambda sizes: (sizes - 1) * (np.arange(len(sizes)) == 1),
    "in the last class": lambda sizes: np.ceil(sizes * np.pad([0.3] * 4, (len(sizes) - 4, 0))),
    "a few in many bands": lambda sizes: np.ceil(0.1 * sizes) * (np.arange(len(sizes)) < 12),
}


@pytest.mark.parametrize("shares", [[1], [0.9, 0.1]], ids=["one answer", "a rare answer"])
@pytest.mark.parametrize("size", [300, 330, 400, 1000, 10_000])
def test_a_stratified_audit_holds_wherever_the_mistakes_lie(size, shares):
    design, sample = audit_of([round(size * share) for share in shares], 300, stratified=True)
    place = np.array([np.sum(sample.strata[:i] == h) for i, h in enumerate(sample.strata)])[:, None]
    for name, spread in PLACES.items():
        mistakes = spread(design.sizes).astype(int)
        counts, chance = outcomes(design, mistakes)
        wrong = place < counts.T[sample.strata]
        question = sample, wrong, np.ones_like(wrong), np.array([size]), RISK / 2
        low, high = rows_within([lower_share(*question).end, upper_share(*question).end], size)
        assert chance[(low <= mistakes.sum()) & (mistakes.sum() <= high)].sum() >= 1 - RISK, name


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("size", [330, 400, 1000])
def test_a_class_s_total_and_recall_hold_when_few_rows_are_unseen(size, stratified):
    """Each of two answers has a few rows of the other class, in one band."""
    answered = np.array([size - 40, 40])
    design, sample = audit_of(answered, 300, stratified)
    guess, strata = sample.answers.codes, sample.strata
    if stratified:
        parts = [strata == design.strata[code, 0] for code in (0, 1)]
        sizes = design.sizes[design.strata[:, 0]]
    else:  # given how many rows of each answer were drawn, each is a uniform sample of its own
        parts, sizes = [guess == 0, guess == 1], answered
    found = np.array([(i, j) for i in range(5) for j in range(5)])
    audits = []
    for counts in found:
        wrong = sum(part & (np.cumsum(part) <= k) for part, k in zip(parts, counts, strict=True))
        audits.append(estimate(sample, guess ^ wrong, answered))
    for true in found:
        chance = hypergeom.pmf(found, sizes, true, np.sum(parts, axis=1)).prod(axis=1)
        hits = answered - true
        for name, value in {"total": hits + true[::-1], "recall": hits / (hits + true[::-1])}.items():
            _, low, high = np.swapaxes([getattr(audit, name) for audit in audits], 0, 1)
            assert (chance @ ((low - 1e-9 <= value) & (value <= high + 1e-9))).min() >= 1 - RISK, (name, true)

import numpy as np
import pytest
from scipy.stats import binomtest

from ecb_dask.review.audit.design import Sample
from ecb_dask.review.audit.estimates import BLANK, estimate
from ecb_dask.review.audit.population import Answers

DRAWS = 400
LEAST = 0.87  # two standard errors under 90%


def sample_of(guess, strata, weights):
    return Sample(Answers(np.arange(len(guess)), guess, np.zeros_like(guess)), strata, weights)


def holds(interval, truth):
    return (interval.low - 1e-9 <= truth) & (truth <= interval.high + 1e-9)


def test_the_worked_example_of_olofsson_et_al():
    mapped = np.array([200_000, 150_000, 3_200_000, 6_450_000])
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    guess, truth = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    found = estimate(sample_of(guess, guess, (mapped / counts.sum(axis=1))[guess]), truth, mapped)

    assert np.round(0.09 * found.total.estimate).tolist() == [21_158, 11_686, 285_770, 581_386]
    assert 0.09 * 1.96 * found.standard_error == pytest.approx([6_158, 3_756, 15_510, 16_282], abs=1)
    assert round(1 - found.error.estimate, 3) == 0.947
    assert found.precision.estimate == pytest.approx(counts.diagonal() / counts.sum(axis=1))
    assert found.recall.estimate.round(2).tolist() == [0.75, 0.85, 0.93, 0.96]


@pytest.mark.parametrize("n_wrong", [0, 1, 7, 150, 300])
def test_a_random_sample_of_many_rows_gets_the_exact_binomial_interval(n_wrong):
    zeros = np.zeros(300, int)
    truth = (np.arange(300) < n_wrong).astype(int)
    found = estimate(sample_of(zeros, zeros, np.full(300, 1e6)), truth, np.array([3e8, 0]))
    assert found.error[1:] == pytest.approx(binomtest(n_wrong, 300).proportion_ci(0.9), abs=2e-4)


@pytest.mark.parametrize("stratified", [True, False])
def test_every_interval_holds_over_many_draws(world, stratified):
    totals, hits, answered = world.matrix.sum(axis=0), world.matrix.diagonal(), world.matrix.sum(axis=1)
    found = [
        estimate(sample, world.truth[sample.answers.rows], answered)
        for sample in world.samples(DRAWS, stratified=stratified)
    ]
    assert np.mean([holds(own.error, world.wrong.mean()) for own in found]) >= LEAST
    for name, truth in {
        "total": totals,
        "recall": hits / totals,
        "precision": hits / answered.clip(1),
    }.items():
        assert np.mean([holds(getattr(own, name), truth) for own in found], axis=0).min() >= LEAST, name
    assert np.concatenate([holds(own.confusion, world.matrix[own.cells]) for own in found]).mean() >= LEAST

    estimates = np.array([own.total.estimate for own in found])
    assert estimates.sum(axis=1) == pytest.approx(len(world.truth))
    assert estimates.mean(axis=0) == pytest.approx(totals, abs=12)
    assert np.mean([own.standard_error for own in found], axis=0) == pytest.approx(
        estimates.std(axis=0), rel=0.2
    )
    counted = [binomtest(round(total / 20), 300).proportion_ci(0.9, "wilson") for total in totals]
    widths = np.mean([own.total.high - own.total.low for own in found], axis=0)
    assert widths.sum() < 0.8 * 6000 * np.ptp(counted, axis=1).sum()


def test_intervals_hold_when_just_the_mistakes_are_left_blank(world):
    rng, held, errors = np.random.default_rng(0), [], []
    for sample in world.samples(100):
        rows = sample.answers.rows
        skipped = world.wrong[rows] & (rng.random(len(rows)) < 0.7)
        found = estimate(sample, np.where(skipped, BLANK, world.truth[rows]), world.matrix.sum(axis=1))
        held.append([holds(found.error, world.wrong.mean()), *holds(found.total, world.matrix.sum(axis=0))])
        errors.append(found.error.estimate)
    assert np.mean(errors) < world.wrong.mean() / 2
    assert np.mean(held, axis=0).min() >= LEAST


@pytest.mark.parametrize("stratified", [True, False])
def test_an_audit_of_every_row_is_exact(make_world, stratified):
    small = make_world(n_rows=200)
    (sample,) = small.samples(1, stratified=stratified)
    found = estimate(sample, small.truth[sample.answers.rows], small.matrix.sum(axis=1))
    assert found.error == pytest.approx([small.wrong.mean()] * 3)
    np.testing.assert_allclose(found.total, [small.matrix.sum(axis=0)] * 3, atol=1e-9)

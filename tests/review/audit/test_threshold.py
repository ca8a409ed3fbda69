import numpy as np
import pytest

from ecb_dask.review.audit.threshold import least_rows, safe_threshold


def outcomes(world, n, count, max_error=0.05, stratified=True):
    """For each audit, the share of the rows that is kept and whether the promise is broken."""
    found = []
    for sample in world.samples(count, n, stratified):
        threshold = safe_threshold(world.population, sample, world.wrong[sample.answers.rows], max_error)
        kept = world.confidence >= threshold.confidence
        assert kept.sum() == threshold.n_kept
        found.append((kept.mean(), world.wrong[kept].sum() > max_error * kept.sum()))
    return np.mean(found, axis=0)


@pytest.mark.parametrize(("n", "stratified"), [(300, True), (300, False), (1500, True)])
@pytest.mark.parametrize(
    "chance_wrong",
    [lambda sure: 0.058, lambda sure: 1 - sure, lambda sure: 0.09 * sure**4],
    ids=["all just too wrong", "calibrated", "the surest are the worst"],
)
def test_the_promise_is_kept_however_confidence_behaves(make_world, chance_wrong, n, stratified):
    assert outcomes(make_world(chance_wrong), n, 200, stratified=stratified)[1] <= 0.13


def test_a_larger_audit_keeps_more_of_what_the_truth_allows(world):
    order = np.argsort(-world.confidence)
    allowed = np.flatnonzero(np.cumsum(world.wrong[order]) <= 0.05 * np.arange(1, 6001))[-1] / 6000
    small, large = (outcomes(world, n, 50)[0] for n in (300, 2000))
    assert 0.75 * allowed < small < large < allowed


def test_too_small_an_audit_proves_nothing_though_it_finds_no_mistake(make_world):
    perfect = make_world(lambda sure: 0)
    assert least_rows(0.05) == 45
    assert outcomes(perfect, 44, 5, stratified=False)[0] == 0
    assert outcomes(perfect, 45, 5, stratified=False)[0] == 1

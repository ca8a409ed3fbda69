import numpy as np
import pytest
from scipy.special import softmax

from ecb_dask.algorithms.evidence.belief import Belief
from ecb_dask.algorithms.evidence.calibration import doubt_left
from ecb_dask.algorithms.evidence.estimate import inverse_temperature_for
from ecb_dask.algorithms.graph.answers import Propagated
from ecb_dask.kernels.loss import share_offsets

SCORES = np.random.default_rng(0).normal(size=(500, 4)).astype("f4")


@pytest.mark.parametrize("confidence", [0.4, 0.7, 0.9])
def test_the_temperature_is_that_of_a_search_by_grid(confidence):
    grid = np.geomspace(0.1, 10, 1000)
    means = np.array([softmax(factor * SCORES, axis=1).max(axis=1).mean() for factor in grid])
    best = grid[np.abs(means - confidence).argmin()]
    assert inverse_temperature_for(SCORES, confidence) == pytest.approx(best, rel=0.01)


def test_offsets_give_each_class_its_share():
    shares = np.array([0.7, 0.2, 0.09, 0.01])
    found = softmax(SCORES + share_offsets(SCORES, shares), axis=1).mean(axis=0)
    np.testing.assert_allclose(found, shares, rtol=2e-3)


def test_answers_that_the_graph_mends_lower_the_estimate_about_as_they_lower_the_error():
    rng, truth = np.random.default_rng(0), np.arange(4000) % 2
    odds = 3.3 * (1.65 * (2 * truth - 1) + rng.normal(size=4000))  # calibrated, and 5% are wrong
    scores = np.column_stack([-odds / 2, odds / 2]).astype("f4")
    before = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    belief = Belief(scores, np.full(2, 0.5), np.zeros(2, "f4"), 100)
    half_mended = np.where(np.arange(4000)[:, None] < 2000, np.eye(2, dtype="f4")[truth], before)
    assert doubt_left(belief, Propagated([], before, half_mended), 1) == pytest.approx(0.5, abs=0.17)
    assert doubt_left(belief, Propagated([], before, half_mended), 0) == 1
    assert doubt_left(belief, Propagated([], before, before), 1) == 1

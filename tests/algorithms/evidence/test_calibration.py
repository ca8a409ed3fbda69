import numpy as np
import pytest
from scipy.special import softmax

from ecb_dask.algorithms.evidence.estimate import inverse_temperature_for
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

import numpy as np
import pytest
from scipy.special import softmax

from ecb_dask.models.scorers import mixed


@pytest.mark.parametrize("n_rows", [0, 1, 30_000])
@pytest.mark.parametrize("spread", [1, 1000])
def test_a_mix_is_the_weighted_mean_of_its_members_softmax(n_rows, spread):
    scores = np.random.default_rng(0).normal(0, spread, (n_rows, 3, 5)).astype(np.float32)
    shares, given = np.array([0.5, 0.2, 0.1]), scores.reshape(n_rows, 15).copy()
    np.testing.assert_allclose(mixed(given, shares), shares @ softmax(scores, axis=2), atol=1e-6)
    np.testing.assert_array_equal(given, scores.reshape(n_rows, 15))

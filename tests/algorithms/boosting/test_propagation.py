import numpy as np
import pytest
import scipy.sparse as sp

from ecb_dask.algorithms.boosting.propagation import propagate
from ecb_dask.algorithms.tuning import TUNING


@pytest.mark.parametrize("weight", [0.3, 0.95])
def test_propagation_equals_the_dense_formula(weight):
    rng = np.random.default_rng(0)
    walk = rng.random((40, 40)) * (rng.random((40, 40)) < 0.2) + 0.01 * np.eye(40)
    walk /= walk.sum(axis=1, keepdims=True)
    views, places, targets = rng.dirichlet(np.ones(3), 40), np.arange(0, 36, 6), np.eye(3)[np.arange(6) % 3]

    expected = views.copy()
    for _ in range(round(TUNING.propagation_steps * weight)):
        expected[places] = targets
        expected = (weight * walk @ expected + (1 - weight) * views) ** (1 + TUNING.sharpening * weight)
        expected *= views.sum(axis=0) / expected.sum(axis=0)
        expected /= expected.sum(axis=1, keepdims=True)
    found = propagate(views.astype("f4"), sp.csr_array(walk.astype("f4")), places, targets, weight)
    np.testing.assert_allclose(found, expected, atol=1e-4)

import numpy as np
import pytest
import scipy.sparse as sp

from ecb_dask.algorithms.graph.propagation import Clamps, Schedule, propagate


@pytest.mark.parametrize("weight", [0.3, 0.95])
def test_propagation_equals_the_dense_formula(weight):
    rng = np.random.default_rng(0)
    walk = rng.random((40, 40)) * (rng.random((40, 40)) < 0.2) + 0.01 * np.eye(40)
    walk /= walk.sum(axis=1, keepdims=True)
    prior, sizes = rng.dirichlet(np.ones(3), 40), rng.integers(1, 9, 40)
    nodes, codes = np.arange(0, 36, 6), np.arange(6) % 3

    expected = prior.copy()
    expected[nodes] = np.eye(3)[codes]
    for _ in range(12):
        expected = (weight * walk @ expected + (1 - weight) * prior) ** 1.1
        expected *= (sizes @ prior) / (sizes @ expected)
        expected /= expected.sum(axis=1, keepdims=True)
        expected[nodes] = np.eye(3)[codes]
    given = sp.csr_array(walk.astype("f4")), prior.astype("f4"), Clamps.of(nodes, codes, 3)
    found = propagate(*given, Schedule(12, 1 - weight, 0.1), sizes=sizes.astype("f4"))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_labels_that_share_a_node_are_averaged():
    nodes, targets = Clamps.of(np.array([7, 2, 7, 7]), np.array([0, 1, 1, 1]), 2)
    assert nodes.tolist() == [2, 7]
    np.testing.assert_allclose(targets, [[0, 1], [1 / 3, 2 / 3]], rtol=1e-6)

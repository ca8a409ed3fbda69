import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

from ecb_dask.kernels.loss import gradient, softmax
from ecb_dask.kernels.rbf import design_matrix, independent_centres, newton_weights

POINTS = np.random.default_rng(0).normal(size=(80, 3))


@pytest.mark.parametrize("rows", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("centres", [np.asarray, sp.csr_array])
def test_the_design_is_the_gaussian_kernel(rows, centres):
    design = design_matrix(rows(POINTS), centres(POINTS[:7]), np.full(7, 0.3))
    np.testing.assert_allclose(design, rbf_kernel(POINTS, POINTS[:7], gamma=0.3), atol=1e-12)


def test_centres_are_independent_and_span_the_rest():
    taken = independent_centres(POINTS, 0.1, 80, np.ones(80), np.random.default_rng(0), threshold=0.05)
    kernel = rbf_kernel(POINTS, gamma=0.1)

    def unexplained(row, by):
        return 1 - kernel[row, by] @ np.linalg.solve(kernel[np.ix_(by, by)], kernel[by, row])

    assert 1 < len(taken) < 80
    assert all(unexplained(row, taken[:i]) > 0.05 for i, row in enumerate(taken) if i)
    assert all(unexplained(row, taken) <= 0.05 for row in range(80))


def test_the_weights_are_those_of_full_irls():
    rng, alpha, n_classes = np.random.default_rng(1), 1e-3, 3
    design, weights = rbf_kernel(POINTS, POINTS[:8], gamma=0.3), rng.random(80) / 40
    targets = softmax(3 * POINTS)

    def slope(W):
        return (design.T @ gradient(design @ W, targets, weights) + alpha * W).ravel()

    def hessian(W):  # eq. 3.14
        F = softmax(design @ W)
        curvature = F[:, :, None] * (np.eye(n_classes) - F[:, None, :])
        blocks = np.einsum("n,njk,na,nb->ajbk", weights, curvature, design, design)
        return blocks.reshape(W.size, W.size) + alpha * np.eye(W.size)

    W = np.zeros((8, n_classes))
    for _ in range(20):
        W -= np.linalg.solve(hessian(W), slope(W)).reshape(W.shape)
    steps = 1e-5 * np.eye(W.size).reshape(-1, *W.shape)
    np.testing.assert_allclose(hessian(W), [(slope(W + s) - slope(W - s)) / 2e-5 for s in steps], atol=1e-8)
    np.testing.assert_allclose(newton_weights(design, targets, weights, alpha, 40), W, atol=1e-4)

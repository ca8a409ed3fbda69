import numpy as np
import pytest
from sklearn.linear_model import Ridge

from ecb_dask.kernels.arrays import one_hot
from ecb_dask.kernels.ridge import PENALTIES, feature_spectrum, fit_ridges, kernel_spectrum

N = 24
FOLDS = [np.arange(5), np.array([7, 20])]


def as_features(X, rows):
    return feature_spectrum(X), X, rows


def as_kernel(X, rows):
    return kernel_spectrum(X @ X.T), X @ X.T, rows @ X.T


def as_nystrom(X, rows):
    return kernel_spectrum(X @ X[:10].T), X @ X[:10].T, rows @ X[:10].T


@pytest.mark.parametrize(
    ("form", "width"), [(as_features, 6), (as_features, 40), (as_kernel, 40), (as_nystrom, 6)]
)
def test_scores_and_held_out_scores_are_those_of_refitting(form, width):
    rng = np.random.default_rng(0)
    X, others, targets = (
        rng.normal(1, size=(N, width)),
        rng.normal(1, size=(50, width)),
        one_hot(np.arange(N) % 3, 3),
    )
    spectrum, design, reference = form(X, others)
    ridges = fit_ridges(spectrum, design, reference, targets, FOLDS, N)
    scores = (reference @ ridges.weights + ridges.bias).reshape(50, -1, 3)
    for i, penalty in enumerate(PENALTIES):
        peer = Ridge(penalty * X.var(axis=0).sum())
        expected = peer.fit(X, targets).predict(others)
        factor = np.sqrt(targets.var(axis=0).mean()) / expected.std(axis=0)
        np.testing.assert_allclose(scores[:, 2 * i], expected, atol=1e-3)
        np.testing.assert_allclose(
            scores[:, 2 * i + 1], (expected - expected.mean(axis=0)) * factor, atol=1e-3
        )
        for fold in [*FOLDS, [11]]:
            peer.fit(np.delete(X, fold, axis=0), np.delete(targets, fold, axis=0))
            plain, mean = peer.predict(X[fold]), peer.predict(others).mean(axis=0)
            np.testing.assert_allclose(ridges.held_out[fold, 2 * i], plain, atol=1e-3)
            np.testing.assert_allclose(ridges.held_out[fold, 2 * i + 1], (plain - mean) * factor, atol=1e-3)

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.semi_supervised import LabelSpreading

from ecb_dask import ConsistencyClassifier, HarmonicClassifier
from ecb_dask.classic.pairs import pairwise
from ecb_dask.classic.propagation import HARMONIC_ALPHA, Diffusion, affinity

X, TRUTH = make_blobs(150, centers=[(0, 0), (3, 0), (0, 3)], random_state=0)
Y = np.where(np.arange(150) < 12, TRUTH, -1)
GRAPH = {"n_neighbors": 8, "width": 1.0, "metric": "euclidean"}
W = affinity(pairwise(X), 8, 1.0)


def test_consistency_agrees_with_label_spreading():
    peer = LabelSpreading(kernel=lambda *_: W.copy(), alpha=0.9, max_iter=1000, tol=1e-10).fit(X, Y)
    ours = ConsistencyClassifier(alpha=0.9, **GRAPH).fit(X, Y)
    np.testing.assert_allclose(ours.predict_proba(X), peer.label_distributions_, atol=1e-5)


def test_harmonic_agrees_with_a_dense_solve():
    laplacian = np.diag(W.sum(axis=1)) - W
    exact = np.linalg.solve(laplacian[12:, 12:], W[12:, :12] @ np.eye(3)[Y[:12]])
    ours = HarmonicClassifier(**GRAPH).fit(X, Y)
    np.testing.assert_allclose(ours.label_distributions_[12:], exact, atol=1e-5)


def test_one_factorisation_serves_any_of_its_sources():
    rows, targets = np.array([1, 4, 7]), np.eye(3)
    shared, alone = (Diffusion(W, HARMONIC_ALPHA, own) for own in (np.arange(12), rows))
    np.testing.assert_allclose(shared.harmonic(rows, targets), alone.harmonic(rows, targets), atol=1e-6)


@pytest.mark.parametrize("kind", [ConsistencyClassifier, HarmonicClassifier])
def test_normalisation_undoes_unbalanced_labels(kind):
    X, truth = make_blobs([150, 150], centers=[[-0.6] * 10, [0.6] * 10], shuffle=False, random_state=0)
    y = np.full(300, -1)
    y[:25], y[-3:] = 0, 1
    plain, normalised = (
        kind(n_neighbors=30, normalize=flag).fit(X, y).score(X, truth) for flag in (False, True)
    )
    assert plain < 0.7
    assert normalised > 0.9


@pytest.mark.parametrize("kind", [ConsistencyClassifier, HarmonicClassifier])
def test_a_part_that_no_label_reaches_is_undecided_and_novel(kind):
    far = np.random.default_rng(0).normal(100, 1, (40, 2))
    model = kind(random_state=0).fit(np.vstack([X, far]), np.r_[Y, [-1] * 40])
    np.testing.assert_allclose(model.label_distributions_[150:], 1 / 3, atol=1e-6)
    assert model.novelty(far).min() > 0.9 > model.novelty(X).max()

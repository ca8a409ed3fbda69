import dask.array as da
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from ecb_dask import LandmarkSpectralClustering
from ecb_dask.algorithms.embedding import spectral
from ecb_dask.algorithms.embedding.landmarks import embed
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows


def test_the_blocked_embedding_is_that_of_a_dense_svd():
    X, compute = make_moons(10_000, noise=0.15, random_state=0)[0], Executor().compute
    rows = Rows.from_dask(da.from_array(X, (3000, 1)))
    embedding = embed(Stages(Executor()), rows, Settings(n_landmarks=40, metric="euclidean"))
    gram = sum(compute(rows.map("gram", spectral.gram_part, embedding.space, embedding.landmarks)))

    d2 = cdist(embedding.space.points(X), embedding.landmarks, "sqeuclidean")
    fifth = np.sort(d2, axis=1)[:, [4]]
    Z = np.exp(-4 * d2 / fifth) * (d2 <= fifth)
    Z /= Z.sum(axis=1, keepdims=True)
    vectors = np.linalg.svd(Z / np.sqrt(Z.sum(axis=0)), full_matrices=False)[0][:, :4]

    assert len(rows.bounds) > 3
    np.testing.assert_allclose(gram.toarray(), Z.T @ Z, rtol=1e-3, atol=0.03)
    assert subspace_angles(Z @ spectral.spectral_projection(gram, 4), vectors).max() < 0.01


@pytest.mark.parametrize("hold", [np.asarray, lambda X: da.from_array(X, (700, 2))], ids=["numpy", "dask"])
def test_rings_are_told_apart_and_new_rows_join_them(hold):
    X, truth = make_circles(3000, factor=0.4, noise=0.04, random_state=0)
    model = LandmarkSpectralClustering(2, random_state=0).fit(hold(X[:2500]))
    assert type(model.labels_) is type(hold(X))
    assert adjusted_rand_score(truth, np.r_[np.asarray(model.labels_), model.predict(X[2500:])]) == 1

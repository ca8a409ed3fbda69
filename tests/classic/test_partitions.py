import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from ecb_dask.classic.clusterreg import peers
from ecb_dask.classic.partitions import PARTITIONS, from_clusterer
from ecb_dask.errors import InputError

BLOBS = make_blobs(150, centers=[(0, 0), (9, 0), (0, 9)], random_state=0)
CIRCLES = make_circles(300, noise=0.03, factor=0.4, random_state=0)
_spread, _sides = make_blobs(300, centers=[(0, 0), (8, 0)], random_state=0)
STRIPES = _spread @ [[1, 0], [3, 3]], _sides  # long and slanted, so that k-means cuts across them


@pytest.mark.parametrize(
    ("name", "data"), [("kmeans", BLOBS), ("stsc", CIRCLES), ("gmm", STRIPES), ("gk", STRIPES)]
)
def test_each_partition_finds_the_shape_that_it_is_for(name, data):
    X, truth = data
    Q = PARTITIONS[name](X, truth.max() + 1, np.random.default_rng(0))
    np.testing.assert_allclose(Q.sum(axis=1), 1, rtol=1e-6)
    assert adjusted_rand_score(truth, Q.argmax(axis=1)) > 0.95


@pytest.mark.parametrize(("clusterer", "k"), [(KMeans(), 3), (GaussianMixture(), 3), (DBSCAN(1.5), None)])
def test_any_clusterer_gives_memberships(clusterer, k):
    Q = from_clusterer(clusterer, BLOBS[0], k, 0)
    np.testing.assert_allclose(Q.sum(axis=1), 1, rtol=1e-6)
    assert adjusted_rand_score(BLOBS[1], Q.argmax(axis=1)) > 0.9
    assert not hasattr(clusterer, "n_features_in_")


def test_a_number_of_clusters_is_never_ignored():
    with pytest.raises(InputError, match="DBSCAN takes no number of clusters"):
        from_clusterer(DBSCAN(), BLOBS[0], 3, 0)


def test_peers_in_a_hard_partition_are_the_nearest_of_the_same_cluster():
    graph = peers(np.eye(2)[[0, 1, 0, 1, 0, 1]], np.array([[0.0], [1], [2], [3], [9], [10]]), 1, 5)
    assert graph.toarray().argmax(axis=1).tolist() == [2, 3, 0, 1, 2, 3]

import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist, squareform

from ecb_dask.classic.paths import classical_scaling, path_distances

POINTS = np.random.default_rng(0).uniform(size=(40, 3))
DISTANCES = squareform(pdist(POINTS))


def test_path_distances_run_from_euclidean_to_the_longest_hop():
    np.testing.assert_allclose(path_distances(DISTANCES, 1e-6), DISTANCES, atol=1e-5)
    longest_hops = squareform(cophenet(linkage(POINTS, "single")))
    np.testing.assert_allclose(path_distances(DISTANCES, 400), longest_hops, atol=0.01)


def test_repeated_rows_stay_together():
    assert path_distances(squareform(pdist(POINTS[[0, 0, 1]])), 4)[0, 1] == 0


def test_scaling_keeps_distances_and_drops_only_small_axes():
    np.testing.assert_allclose(pdist(classical_scaling(DISTANCES, 1e-4)), pdist(POINTS), atol=1e-4)
    assert classical_scaling(squareform(pdist(POINTS * [1, 1, 0.05])), 0.1).shape == (40, 2)

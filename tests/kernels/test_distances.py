import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ecb_dask.kernels import distances
from ecb_dask.kernels.distances import nearest, nearest_in_lists
from ecb_dask.kernels.kmeans import kmeans


def test_the_nearest_centres_are_those_of_brute_force():
    points, centres = np.split(np.random.default_rng(0).normal(size=(1500, 4)), [1000])
    index, d2 = nearest(points, centres, 5)
    expected = cdist(points, centres, "sqeuclidean")
    assert np.array_equal(index, expected.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(d2, np.sort(expected, axis=1)[:, :5], atol=1e-9)


def test_kmeans_gives_no_more_centres_than_distinct_points():
    points = np.repeat(np.eye(3, dtype=np.float32), 40, axis=0)
    centres = kmeans(points, 70, np.random.default_rng(0))
    assert sorted(centres.tolist()) == sorted(np.eye(3).tolist())


def test_many_points_in_few_dimensions_skip_far_centres_and_miss_none(monkeypatch):
    rng = np.random.default_rng(0)
    points, centres = rng.normal(size=(20_000, 2)), rng.normal(size=(600, 2))
    points[:100] *= 50  # no pivot vouches for these
    compared = []
    for name in ("_least", "_least_of_few"):
        least = getattr(distances, name)
        monkeypatch.setattr(
            distances, name, lambda d2, k, least=least: compared.append(d2.size) or least(d2, k)
        )
    index, d2 = distances.nearest(points, centres, 5)
    expected, expected_index = KDTree(centres).query(points, 5)
    assert np.array_equal(index, expected_index)
    np.testing.assert_allclose(d2, expected**2, atol=1e-9)
    assert sum(compared) < 0.5 * len(points) * len(centres)


def test_the_nearest_in_each_point_s_own_list():
    rng = np.random.default_rng(0)
    points, centres = (rng.normal(size=(n, 5)).astype("f4") for n in (300, 80))
    lists, owners = np.array([rng.permutation(80)[:30] for _ in range(7)]), rng.integers(1, 7, size=300)
    gaps = np.linalg.norm(points[:, None] - centres[lists[owners]], axis=2)
    expected = np.take_along_axis(lists[owners], gaps.argsort(axis=1)[:, :4], 1)
    assert np.array_equal(nearest_in_lists(points, centres, lists, owners, 4), expected)


def test_float32_points_that_are_centres_themselves_find_the_same_neighbours():
    rng = np.random.default_rng(0)
    centres = rng.uniform(size=(700, 3)).astype("f4")
    points = np.vstack([centres, rng.uniform(size=(20_000, 3)).astype("f4")])
    index, d2 = distances.nearest(points, centres, 5)
    assert np.array_equal(index[:700, 0], np.arange(700))
    np.testing.assert_allclose(d2, KDTree(centres).query(points, 5)[0] ** 2, atol=2e-6)
    np.testing.assert_allclose(d2, np.square(points[:, None] - centres[index]).sum(axis=2), atol=2e-6)

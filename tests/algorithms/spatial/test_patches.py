import numpy as np
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

from ecb_dask.algorithms.spatial.patches import split_lone_patches, with_groups, with_patches
from ecb_dask.io.labels.classes import as_labels


def test_patches_are_each_class_s_connected_pixels():
    raster = np.random.default_rng(0).choice([-1, 0, 1], (30, 11), p=[0.5, 0.3, 0.2])
    expected = sum(ndimage.label(raster == code, np.ones((3, 3)))[0] * 1000**code for code in (0, 1))
    labels = with_patches(as_labels(raster.ravel(), raster.size), width=11)
    assert adjusted_rand_score(labels.groups, expected[raster >= 0]) == 1


def test_given_groups_stand():
    labels = as_labels(np.array([0, 0, 1, 1]), 4, np.array([0, 1, 0, 1]))
    assert split_lone_patches(with_groups(labels, (2, 2), 0), width=2).groups.tolist() == [0, 1, 0, 1]


def test_one_given_group_does_not_part_the_other_patches():
    labels = as_labels(np.array([0, 0, 1, 1, 1, 1]), 6, np.array([0, 0, None, None, None, None]))
    assert with_groups(labels, (3, 2), 0).groups.tolist() == [0, 0, 1, 1, 1, 1]


def test_only_a_class_s_single_patch_is_split_into_blocks():
    raster = np.full((8, 12), -1)
    raster[:4, :4], raster[:2, 8:], raster[6:, 8:], raster[7, 0] = 0, 1, 1, 2
    labels = split_lone_patches(with_patches(as_labels(raster.ravel(), raster.size), width=12), width=12)
    blocks = np.kron([[0, 1], [2, 3]], np.ones((2, 2), int))
    assert adjusted_rand_score(labels.groups[labels.codes == 0], blocks.ravel()) == 1
    assert len(set(labels.groups)) == 4 + 2 + 1


def test_points_of_a_class_are_joined_only_where_they_crowd_together():
    def n_groups(lines, columns, stroke=False):
        raster, groups = np.full((200, 200), -1), np.full((200, 200), None)
        raster[lines, columns] = np.arange(len(lines)) % 2
        if stroke:
            raster[100, :5], groups[100, :5] = 0, "stroke"
        return len(set(with_groups(as_labels(raster.ravel(), 200**2, groups.ravel()), (200, 200), 15).groups))

    along_two_roads = np.repeat([20, 150], 12), np.tile(np.arange(12) * 2, 2) + np.tile([0, 50], 12)
    assert n_groups(*along_two_roads) == 4
    assert n_groups(*along_two_roads, stroke=True) == 5
    assert n_groups(*np.random.default_rng(0).integers(200, size=(2, 24))) == 24

import numpy as np
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

from ecb_dask.algorithms.spatial.patches import split_lone_patches, with_patches
from ecb_dask.io.labels.classes import as_labels


def test_patches_are_each_class_s_connected_pixels():
    raster = np.random.default_rng(0).choice([-1, 0, 1], (30, 11), p=[0.5, 0.3, 0.2])
    expected = sum(ndimage.label(raster == code, np.ones((3, 3)))[0] * 1000**code for code in (0, 1))
    labels = with_patches(as_labels(raster.ravel(), raster.size), width=11)
    assert adjusted_rand_score(labels.groups, expected[raster >= 0]) == 1


def test_given_groups_stand():
    labels = as_labels(np.array([0, 0, 1, 1]), 4, np.array([0, 1, 0, 1]))
    assert split_lone_patches(with_patches(labels, width=2), width=2).groups.tolist() == [0, 1, 0, 1]


def test_only_a_class_s_single_patch_is_split_into_blocks():
    raster = np.full((8, 12), -1)
    raster[:4, :4], raster[:2, 8:], raster[6:, 8:], raster[7, 0] = 0, 1, 1, 2
    labels = split_lone_patches(with_patches(as_labels(raster.ravel(), raster.size), width=12), width=12)
    blocks = np.kron([[0, 1], [2, 3]], np.ones((2, 2), int))
    assert adjusted_rand_score(labels.groups[labels.codes == 0], blocks.ravel()) == 1
    assert len(set(labels.groups)) == 4 + 2 + 1

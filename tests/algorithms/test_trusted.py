import numpy as np

from ecb_dask.algorithms.weak.trusted import label_weights


def test_a_group_of_one_class_weighs_one_and_a_mixed_group_weighs_its_size():
    codes, groups = np.array([0, 1, 0, 0, 0, 0, 1, 1, 0, 1, 0, 1]), np.repeat(range(5), [1, 1, 4, 2, 4])
    np.testing.assert_allclose(np.bincount(groups, label_weights(codes, groups)), [1, 1, 1, 1, 4])

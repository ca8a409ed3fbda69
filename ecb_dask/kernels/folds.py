"""How labels are held out. Labels with the same group number are held out together."""

import numpy as np

from ecb_dask.kernels.arrays import Array


def groups_a_class(codes: Array, groups: Array) -> Array:
    """Count the groups in which each class has a label."""
    return np.bincount(np.unique([codes, groups], axis=1)[0])


def is_testable(codes: Array, groups: Array) -> Array:
    """Tell which labels leave some of their class behind when their group is held out."""
    return groups_a_class(codes, groups)[codes] > 1


def deal_folds(codes: Array, groups: Array, n_folds: int) -> Array:
    """Return each label's fold. Groups are dealt class by class, so no fold takes much of one class."""
    _, firsts, owners = np.unique(groups, return_index=True, return_inverse=True)
    return (np.argsort(np.argsort(codes[firsts], kind="stable")) % n_folds)[owners]

"""Labels that are held out together. Pixels side by side are so alike that one would give the other away."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.images import DIRECTIONS
from ecb_dask.models.labels import Labels


def with_patches(labels: Labels, width: int) -> Labels:
    """Unless groups were given, pixels of one class that touch, at a side or a corner, are one group."""
    if labels.groups is not None:
        return labels
    n_labels, columns = len(labels.rows), labels.rows % width
    patches = np.arange(n_labels, dtype=np.int32)
    for down, across in DIRECTIONS:
        beside = labels.rows + down * width + across
        found = np.minimum(np.searchsorted(labels.rows, beside), n_labels - 1)
        touching = (labels.rows[found] == beside) & (labels.codes[found] == labels.codes)
        touching &= columns[found] == columns + across
        ends = patches[touching], patches[found[touching]]
        links = sp.coo_array((np.ones(len(ends[0]), bool), ends), shape=(patches.max() + 1,) * 2)
        patches = connected_components(links, directed=False)[1][patches]
    return replace(labels, groups=patches)


def split_lone_patches(labels: Labels, width: int) -> Labels:
    """A class's only group becomes up to four blocks, so that some of the class is left to learn from.

    A given group that has several classes is more than a patch, and stays whole.
    """
    assert labels.groups is not None
    groups = labels.groups.copy()
    for code in range(labels.n_classes):
        own = np.flatnonzero(labels.codes == code)
        if len(own) and np.array_equal(own, np.flatnonzero(labels.groups == labels.groups[own[0]])):
            places = np.column_stack(np.divmod(labels.rows[own], width))
            quarters = [half[part] for half in _halves(places) for part in _halves(places[half])]
            for quarter in quarters[1:]:
                groups[own[quarter]] = groups.max() + 1
    return replace(labels, groups=groups)


def _halves(places: Array) -> list[Array]:
    """Across the longer side."""
    if len(places) < 2:
        return [np.arange(len(places))]
    along = places[:, np.ptp(places, axis=0).argmax()]
    return np.array_split(np.argsort(along, kind="stable"), 2)

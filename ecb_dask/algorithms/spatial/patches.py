"""Labels that are held out together. Pixels side by side are so alike that one would give the other away."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import sample_members
from ecb_dask.models.labels import Labels

SAMPLED_PIXELS = 2000  # a share of them, or their mean confidence, is then known to within a point


def with_groups(labels: Labels, grid: tuple[int, int], reach: float) -> Labels:
    """Put the labels that were given no group into patches, and join crowded patches within `reach`."""
    groups = np.full(len(labels.rows), -1) if labels.groups is None else labels.groups.copy()
    if (loose := np.flatnonzero(groups < 0)).size:
        patches = join_close_patches(with_patches(labels.subset(loose), grid[1]), grid, reach)
        groups[loose] = groups.max(initial=-1) + 1 + patches.groups
    return replace(labels, groups=groups)


def with_patches(labels: Labels, width: int) -> Labels:
    """Put labelled pixels of one class that touch, at a side or a corner, into one group."""
    places = np.column_stack([*np.divmod(labels.rows, width), 2 * labels.codes])  # classes never touch
    pairs = KDTree(places, balanced_tree=False).query_pairs(1.5, output_type="ndarray")
    return replace(labels, groups=_joined(pairs, len(places)))


def join_close_patches(labels: Labels, grid: tuple[int, int], most: float) -> Labels:
    """Where patches crowd together, as field points do along a road, join those of a class that are close.

    A held-out patch should be as far from the other labels as the map's pixels are (Milà et al. 2022). Close
    is within the distance, up to `most`, at which the patches are most often nearer than the pixels.
    """
    assert labels.groups is not None
    _, firsts, patches = np.unique(labels.groups, return_index=True, return_inverse=True)
    sums = [np.bincount(patches, coordinate) for coordinate in np.divmod(labels.rows, grid[1])]
    tree = KDTree(centres := np.column_stack(sums) / np.bincount(patches)[:, None])
    pixels = sample_members(0, "pixels", grid[0] * grid[1], SAMPLED_PIXELS)[1]
    from_pixels = np.sort(tree.query(np.column_stack(np.divmod(pixels, grid[1])))[0])
    between = np.sort(tree.query(centres, 2)[0][:, 1])
    nearer_pixels = np.searchsorted(from_pixels, between, "right") / len(pixels)
    excess = np.arange(1, len(between) + 1) / len(between) - nearer_pixels
    excess[between > most] = 0
    if excess.max() < 0.5:  # Labels that keep to half of the scene come near this, and do not crowd.
        return labels
    pairs = tree.query_pairs(between[excess.argmax()] + 1e-6, output_type="ndarray")
    of_one_class = np.equal(*labels.codes[firsts][pairs.T])
    return replace(labels, groups=_joined(pairs[of_one_class], len(centres))[patches])


def _joined(pairs: Array, n: int) -> Array:
    """Number the groups that n things form when each of the `pairs` is joined."""
    return connected_components(sp.coo_array((np.ones(len(pairs), bool), pairs.T), (n, n)), directed=False)[1]


def split_lone_patches(labels: Labels, width: int) -> Labels:
    """Split a class's only group into up to four, so that some of the class is left to learn from.

    A given group that has several classes is more than a patch, and stays whole.
    """
    assert labels.groups is not None
    groups = labels.groups.copy()
    for code in range(labels.n_classes):
        pixels = np.flatnonzero(labels.codes == code)
        if len(pixels) and np.array_equal(pixels, np.flatnonzero(labels.groups == labels.groups[pixels[0]])):
            places = np.column_stack(np.divmod(labels.rows[pixels], width))
            quarters = [half[part] for half in _halves(places) for part in _halves(places[half])]
            for quarter in quarters[1:]:
                groups[pixels[quarter]] = groups.max() + 1
    return replace(labels, groups=groups)


def _halves(places: Array) -> list[Array]:
    """Split pixels into two halves across their longer side, and return the indices of each."""
    if len(places) < 2:
        return [np.arange(len(places))]
    along = places[:, np.ptp(places, axis=0).argmax()]
    return np.array_split(np.argsort(along, kind="stable"), 2)

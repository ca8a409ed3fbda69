"""Groups of rows that no label reaches."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from ecb_dask.kernels.arrays import Array, squared_norms, weights_matrix
from ecb_dask.kernels.distances import nearest
from ecb_dask.models.prediction import NOVEL
from ecb_dask.review.stratified import StratifiedSample

LINKS = 10
STRETCH = 4
MIN_MEMBERS = 5
MISSED_LABELS = 1.5  # that a group with no gap around it would have had by chance, times its rows' novelty


class Region(NamedTuple):
    members: Array  # places in the sample
    typical: int  # the member nearest to their middle
    size: int  # how many of the data's rows they stand for
    has_label: bool


def unreached_regions(sample: StratifiedSample) -> list[Region]:
    return [region for region in novel_regions(sample) if not region.has_label]


def novel_regions(sample: StratifiedSample) -> list[Region]:
    """Novel rows that are one another's neighbours, the largest group first. Lone outliers make none.

    Some rows are always farthest from the labels, so a group that touches the rest must also be large.
    """
    weights = sample.weights
    novel = np.flatnonzero((sample.novelty > NOVEL) & ~sample.labelled)
    if len(novel) < MIN_MEMBERS:
        return []
    index, d2 = nearest(sample.points[novel], sample.points, min(LINKS, len(weights)))
    # A link joins two novel rows, and is not much longer than its target's own, as an outlier's are.
    longest = np.full(len(weights), -1.0)
    longest[novel] = STRETCH**2 * d2[:, -1]
    linked = d2 <= longest[index]
    names = connected_components(weights_matrix(index, linked, len(weights))[:, novel] > 0, directed=False)[1]
    # The thin edge of a reached group is novel too, but its rows have reached neighbours.
    enclosed = linked[:, :MIN_MEMBERS].all(axis=1)
    # A thin streak of rows stays novel even beside a label.
    beside_label = sample.labelled[index[:, :MIN_MEMBERS]].sum(axis=1)
    regions = []
    for name in np.flatnonzero(np.bincount(names, enclosed) >= MIN_MEMBERS):
        members = novel[names == name]
        points = sample.points[members]
        typical = squared_norms(points - np.average(points, axis=0, weights=weights[members])).argmin()
        size, has_label = round(weights[members].sum()), bool(beside_label[names == name].any())
        if sample.apart[members].mean() < 0.5:
            due = sample.n_labels * weights[members] / weights.sum()
            if due @ (2 * sample.novelty[members] - 1) < MISSED_LABELS:
                continue
            has_label = False  # A label at its edge has not made it any less novel.
        regions.append(Region(members, int(members[typical]), size, has_label))
    return sorted(regions, key=lambda region: -region.size)

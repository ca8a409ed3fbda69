"""Finds groups of rows that lie far from every label."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from ecb_dask.kernels.arrays import Array, Matrix, squared_norms, weights_matrix
from ecb_dask.kernels.distances import nearest
from ecb_dask.models.prediction import NOVEL
from ecb_dask.review.stratified import StratifiedSample

LINKS = 10
STRETCH = 4
MIN_MEMBERS = 5
MISSED_LABELS = 1.5  # that a group with no gap around it would have had by chance, times its rows' novelty
AS_IF_LABELS = 100  # in place of the labels that new rows lack


class Region(NamedTuple):
    """A group of novel rows that are one another's neighbours."""

    members: Array  # places in the sample
    typical: int  # the member nearest to their middle
    size: int  # how many of the data's rows they stand for
    has_label: bool


def unreached_regions(sample: StratifiedSample) -> list[Region]:
    """Return the novel regions that have no label beside them, the largest first."""
    return [region for region in novel_regions(sample) if not region.has_label]


def novel_regions(sample: StratifiedSample) -> list[Region]:
    """Return the groups of novel rows that are one another's neighbours, the largest first.

    A lone outlier is no group. Some rows are always farthest from the labels, so a group that touches the
    rest of the data must also be large.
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
    links = weights_matrix(index, linked, len(weights))[:, novel] > 0
    names = connected_components(links, directed=False)[1]
    # The thin edge of a reached group is novel too, but its rows have reached neighbours.
    enclosed = linked[:, :MIN_MEMBERS].all(axis=1)
    # A thin streak of rows stays novel even beside a label.
    beside_label = sample.labelled[index[:, :MIN_MEMBERS]].sum(axis=1)
    n_labels = AS_IF_LABELS if sample.new else sample.n_labels
    missed = (n_labels * weights / weights.sum() * (2 * sample.novelty - 1))[novel]
    # A class that the fit never saw gets any answer, so new rows are not parted by theirs.
    parts = names if sample.new else _split_by_answer(links, sample.proba[novel].argmax(axis=1))
    is_large = (np.bincount(parts, missed) >= MISSED_LABELS) & (np.bincount(parts) >= MIN_MEMBERS)
    regions = []
    for name in np.flatnonzero(np.bincount(names, enclosed) >= MIN_MEMBERS):
        inside = names == name
        if sample.apart[novel[inside]].mean() >= 0.5:
            regions.append(_region(sample, novel[inside], bool(beside_label[inside].any())))
        elif missed[inside].sum() >= MISSED_LABELS:
            groups = [parts == part for part in np.unique(parts[inside]) if is_large[part]] or [inside]
            # A label at its edge has not made it any less novel.
            regions += [_region(sample, novel[group], False) for group in groups]
    return sorted(regions, key=lambda region: -region.size)


def _split_by_answer(links: Matrix, answers: Array) -> Array:
    """Number the connected groups that are left once links between different answers are cut.

    A class with no label mostly gets one answer, and the edges of other classes beside it get others.
    """
    ends = links.tocoo()
    ends.data = answers[ends.row] == answers[ends.col]
    return connected_components(ends > 0, directed=False)[1]


def _region(sample: StratifiedSample, members: Array, has_label: bool) -> Region:
    points, weights = sample.points[members], sample.weights[members]
    typical = squared_norms(points - np.average(points, axis=0, weights=weights)).argmin()
    return Region(members, int(members[typical]), round(weights.sum()), has_label)

"""How far the rows are from the labels, against how far the labels are from each other."""

import numpy as np
from scipy.stats import ks_2samp, t

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, stochastic_rows, tiles
from ecb_dask.kernels.distances import nearest, squared_distances

# Of the rows' spread. Along a curve, chance leaves gaps between labels that are long only beside the others.
NEAR = 0.2
SKEW = 0.75  # of the false alarms are asked for, since distances have a longer tail than Student's t


def label_distances(given: LabelledSet) -> Array | None:
    """Return how far each landmark's rows are from a label, where 1 is the most that a labelled class shows.

    Classes touch, so one with no label leaves no gap. But its rows, once smoothed, are farther from every
    label than a held-out label is from the others.
    """
    points, judged = given.smoothed_reference_points, np.flatnonzero(given.testable)
    if len(np.unique(given.units[judged])) < 3:
        return None
    to_label, its_unit, to_other = _to_two_units(points, given.smoothed_points, given.units)
    # A loose class is farther from its labels than a tight one, though not in proportion.
    spread = np.sqrt(nearest(points, points, min(2 * given.anchors.n_neighbors, len(points)))[1][:, -1])
    looseness = np.sqrt(spread + 1e-3 * spread.mean() + 1e-30)

    members = stochastic_rows(given.reference.weights.T.tocsr())  # landmarks × reference rows
    around = (given.inputs.weights[judged] @ members).tocoo()  # judged labels × reference rows
    without_it = np.where(
        its_unit[around.col] == given.units[judged][around.row], to_other[around.col], to_label[around.col]
    )
    held_out = np.bincount(around.row, around.data * without_it / looseness[around.col], len(judged))
    n = given.n_independent
    deviations = t.isf(SKEW * TUNING.false_alarms, max(n - 1, 1)) * np.sqrt(1 + 1 / n)
    limit = held_out.mean() + deviations * held_out.std(ddof=1)
    near = NEAR * np.sqrt(points.var(axis=0).sum()) + 1e-30
    return (members @ (to_label / np.maximum(limit * looseness, near))).astype(np.float32)


def unlike_share(given: LabelledSet) -> float:
    """Return the least share of the rows that are unlike the labelled ones, such as those of another batch.

    It is the excess of rows that are far from every label (Kolmogorov and Smirnov), less what chance gives.
    """
    labelled, rows = (given.anchors.placed(inputs) for inputs in (given.inputs, given.reference))
    judged = np.flatnonzero(given.testable)
    if not len(judged) or not given.unlabelled.any():
        return 0.0
    between_labels = _to_two_units(labelled[judged], labelled, given.units)[2]
    to_labels = np.sqrt(nearest(rows[given.unlabelled], labelled, 1)[1][:, 0])
    excess = ks_2samp(between_labels, to_labels, alternative="greater", method="asymp").statistic
    by_chance = np.sqrt(-np.log(TUNING.false_alarms**2) * (1 / given.n_independent + 1 / len(to_labels)) / 2)
    by_chance += 2 / given.n_independent  # Two labels that are each other's nearest count one distance twice.
    return round(float(max(excess - by_chance, 0)), 2)


def _to_two_units(points: Array, labelled: Array, units: Array) -> tuple[Array, Array, Array]:
    """Return the distance to the nearest label, that label's unit, and the distance to any other unit.

    A unit is a group of labels that are held out together.
    """
    first, its_unit, second = np.empty(len(points)), np.empty(len(points), units.dtype), np.empty(len(points))
    for tile in tiles(len(points), len(labelled)):
        d2 = squared_distances(points[tile], labelled)
        first[tile], its_unit[tile] = d2.min(axis=1), units[d2.argmin(axis=1)]
        second[tile] = np.min(d2, axis=1, where=units != its_unit[tile, None], initial=np.inf)
    return np.sqrt(first), its_unit, np.sqrt(second)

"""Prepare the labelled rows for the views and the rounds."""

import numpy as np

from ecb_dask.algorithms.embedding.spectral import Embedding
from ecb_dask.algorithms.graph.pool import Neighbourhood, PoolBlock
from ecb_dask.algorithms.views import LabelledSet
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, one_hot
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator, keyed_integers
from ecb_dask.models.labels import Labels

MAX_JUDGED = 2000
ALWAYS_KEPT = 20  # labels of each class


def _places(keys: Array) -> Array:
    """How many earlier entries have the same key."""
    order = np.argsort(keys, kind="stable")
    places = np.empty(len(keys), np.intp)
    places[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return places


def _shuffled(labels: Labels, seed: int) -> Array:
    return np.argsort(keyed_integers(seed, "labels", labels.rows))


def thin_labels(labels: Labels, most: int, seed: int) -> Labels:
    """At most `most`, at random but with every class. A large group repeats itself, and is thinned first."""
    order = _shuffled(labels, seed)
    rare = _places(labels.codes[order]) < max(min(ALWAYS_KEPT, most // (2 * labels.n_classes)), 1)
    wanted = np.ones(len(order), bool)
    if labels.groups is not None:
        wanted = _places(labels.groups[order]) < max(100, MAX_JUDGED // len(np.unique(labels.groups)))
    others = order[wanted & ~rare][: max(most - np.count_nonzero(rare), 0)]
    return labels.subset(np.sort(np.r_[order[rare], others]))


def attach(block: PoolBlock, rows: Array, points: Array) -> Array:
    """Each labelled row's place in the pool block: its own if it is there, or else its nearest row's."""
    places = np.minimum(np.searchsorted(block.rows, rows), len(block.rows) - 1)
    outside = block.rows[places] != rows
    if outside.any():
        places[outside] = nearest(points[outside], block.points, 1)[0][:, 0]
    return places


def labelled_set(
    raw: Matrix, labels: Labels, survey: Embedding, block: PoolBlock, near: Neighbourhood, seed: int
) -> LabelledSet:
    features, answered = survey.space.scaling.features(raw)
    order = _shuffled(labels, seed)
    order = order[answered[order]]
    labels = labels.subset(order)
    if len(np.unique(labels.codes)) < 2:
        raise InputError(
            'only one class has a labelled row with all its cells: set missing="impute", or label other rows'
        )
    units = (
        np.arange(len(order)) if labels.groups is None else np.unique(labels.groups, return_inverse=True)[1]
    )
    if units.max() == 0:
        raise InputError("all labels are in one group, so none can be held out: give finer groups, or none")
    n_judged = min(len(order), MAX_JUDGED, MAX_JUDGED * 100 // labels.n_classes)
    several = np.intersect1d(units[:n_judged], np.flatnonzero(np.bincount(units) > 1))
    folds = [np.flatnonzero(units == unit) for unit in several]

    inputs, reference = survey.inputs(features[order]), survey.inputs(survey.features)
    for rows in (inputs, reference):
        rows.weights  # noqa: B018  Worked out here, once for all the views.
    smoothed = smoothed_reference = None
    if near.smoothed is not None:
        smoothed = near.smoothed[attach(block, labels.rows, inputs.points)]
        smoothed_reference = near.smoothed[generator(seed, "reference").permutation(len(block.rows))[:4000]]
    targets = one_hot(labels.codes, labels.n_classes)
    return LabelledSet(
        labels, inputs, targets, units, folds, n_judged, smoothed, reference, smoothed_reference, seed
    )

"""Smooth a sample's points along their neighbour graph, which draws each class together."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import distinct_rows, one_hot, stochastic_rows, weights_matrix
from ecb_dask.kernels.distances import nearest, squared_distances
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.kmeans import lloyd
from ecb_dask.kernels.statistics import principal_axes
from ecb_dask.models.anchors import Anchors

PIVOTS = 48
SEARCHED_VARIANCE = 0.93  # the axes that hold the rest seldom change which anchors are near a row
SHORTLIST_NEIGHBOURS = 60  # the anchors that a row is compared with, at least, for each that it keeps


def learn_anchors(embedding: Embedding, n_classes: int, n_neighbors: int, seed: int) -> Anchors:
    space, most = embedding.space, max(TUNING.reference_rows, TUNING.anchors_a_class * n_classes)
    features = embedding.features[:most]
    features = features[distinct_rows(features)[0]]
    axes = principal_axes(features, space.mean, TUNING.anchor_axes, generator(seed, "anchors"))
    k = min(n_neighbors, features.shape[0] - 1)
    anchors = Anchors(space.mean, axes, embedding.directional, np.empty(0), np.empty(0), k, TUNING.own_share)

    points = smoothed = anchors.place(features)
    index = nearest(points, points, k + 1)[0]
    graph = weights_matrix(index, np.ones(index.shape, np.float32), len(points))
    walk = stochastic_rows(graph + graph.T)
    for _ in range(TUNING.smoothing_steps):
        smoothed = (1 - TUNING.own_share) * (walk @ smoothed) + TUNING.own_share * points
    variances = points.var(axis=0).cumsum()
    n_leading = np.searchsorted(variances, SEARCHED_VARIANCE * variances[-1]) + 1
    leading = np.ascontiguousarray(points[:, : max(n_leading, 2 * TUNING.axes)])
    anchors = replace(anchors, points=points, smoothed=smoothed, searched_axes=leading.shape[1])
    length = max(len(points) // 4, SHORTLIST_NEIGHBOURS * k)
    if length >= len(points):
        return anchors
    # A pivot's rows have their neighbours where a short walk from its own anchors is likeliest to end.
    pivots = lloyd(leading, leading[:PIVOTS], 2)[1]
    reached = one_hot(nearest(leading, pivots, 1)[0][:, 0], len(pivots))
    for _ in range(3):
        reached = reached + walk @ reached
    order = np.lexsort((squared_distances(pivots, leading), -reached.T))
    return replace(anchors, pivots=pivots, shortlists=order[:, :length].astype(np.int32))

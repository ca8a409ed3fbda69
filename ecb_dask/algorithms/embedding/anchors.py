"""Smooth a sample's points along their neighbour graph, which draws each class together."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import distinct_rows, stochastic_rows, weights_matrix
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.statistics import principal_axes
from ecb_dask.models.anchors import Anchors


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
    return replace(anchors, points=points, smoothed=smoothed)

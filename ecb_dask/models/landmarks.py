"""Landmarks, and the clusters that landmark spectral clustering finds through them."""

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, stochastic_rows, unit_rows
from ecb_dask.kernels.distances import nearest, squared_distances
from ecb_dask.kernels.graphs import gaussian_weights
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored

NEAREST = 5


def landmark_weights(points: Array, landmarks: Array) -> tuple[Matrix, Array, Array]:
    """Return the weights Z, whose rows sum to 1, and each row's nearest landmark and squared distance."""
    index, d2 = nearest(points, landmarks, min(NEAREST, len(landmarks)))
    return stochastic_rows(gaussian_weights(index, d2, len(landmarks))), index[:, 0], d2[:, 0]


@stored("landmarks")
class Landmarks:
    points: Array
    mass: Array  # Z's column sums over all rows: how many rows each stands for


@stored("clusters")
class Clusters:
    projection: Array  # takes Z to the spectral embedding
    centres: Array
    variance: float

    def memberships(self, Z: Matrix) -> Array:
        """Return Q, which has each row's probability of each cluster."""
        embedding = unit_rows(Z @ self.projection)
        return softmax(squared_distances(embedding, self.centres) / np.float32(-2 * self.variance))


@stored("partition")
class Partition:
    space: Space
    landmarks: Array
    clusters: Clusters

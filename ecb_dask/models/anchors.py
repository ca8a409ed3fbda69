"""Finer than the landmarks: thousands of sampled rows, in more dimensions, smoothed along their own graph."""

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, unit_rows, weights_matrix
from ecb_dask.kernels.distances import nearest
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.scorers import Scorer
from ecb_dask.models.stored import stored


@stored("anchors")
class Anchors:
    mean: Array
    axes: Array
    angular: float
    points: Array
    smoothed: Array
    n_neighbors: int
    own_share: float  # of a row's own point in its smoothed one

    def place(self, features: Matrix) -> Array:
        return unit_rows(features @ self.axes - self.mean @ self.axes, self.angular)

    def smooth(self, points: Array) -> Array:
        """Each point, drawn towards its nearest anchors' smoothed ones. A new row needs no graph for that."""
        index = nearest(points, self.points, self.n_neighbors)[0]
        walk = weights_matrix(index, np.full(index.shape, 1 / self.n_neighbors, np.float32), len(self.points))
        return unit_rows(
            (1 - self.own_share) * (walk @ self.smoothed) + self.own_share * points, self.angular
        )


@stored("anchor-linear")
class AnchorLinear(Scorer):
    """Linear in a row's point among the anchors, or in its smoothed point."""

    anchors: Anchors
    smoothed: bool
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        points = self.anchors.place(inputs.features)
        return (self.anchors.smooth(points) if self.smoothed else points) @ self.weights + self.bias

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

    def smooth(self, inputs: Inputs) -> Array:
        """Each point, drawn towards its nearest anchors' smoothed ones. A new row needs no graph for that."""
        if inputs.smoothed is None:
            points, k = self.place(inputs.features), self.n_neighbors
            index = nearest(points, self.points, k)[0]
            walk = weights_matrix(index, np.full(index.shape, 1 / k, np.float32), len(self.points))
            drawn = (1 - self.own_share) * (walk @ self.smoothed) + self.own_share * points
            inputs.smoothed = unit_rows(drawn, self.angular)
        return inputs.smoothed


@stored("anchor-linear")
class AnchorLinear(Scorer):
    """Linear in a row's point among the anchors, or in its smoothed point."""

    anchors: Anchors
    smoothed: bool
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        points = self.anchors.smooth(inputs) if self.smoothed else self.anchors.place(inputs.features)
        return points @ self.weights + self.bias

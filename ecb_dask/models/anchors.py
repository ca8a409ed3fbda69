"""Anchors are thousands of sampled rows, smoothed along their own graph, and some scorers use them.

They are finer than the landmarks, and have more dimensions.
"""

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, unit_rows, weights_matrix
from ecb_dask.kernels.distances import nearest, nearest_in_lists
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.scorers import RBFNetwork, Scorer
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
    pivots: Array | None = None  # centres that cover the anchors
    shortlists: Array | None = None  # for each pivot, the anchors that a row beside it is compared with
    searched_axes: int | None = None  # the leading ones, on which neighbours are sought

    def place(self, features: Matrix) -> Array:
        """Project rows' features onto the anchors' axes."""
        return unit_rows(features @ self.axes - self.mean @ self.axes, self.angular)

    def placed(self, inputs: Inputs) -> Array:
        """Return `place` of the inputs' features, which is computed once for all the views."""
        if inputs.placed is None:
            inputs.placed = self.place(inputs.features)
        return inputs.placed

    def smooth(self, inputs: Inputs) -> Array:
        """Move each row's point towards its nearest anchors' smoothed points. This needs no graph."""
        if inputs.smoothed is None:
            points, k = self.placed(inputs), self.n_neighbors
            index = self._neighbours(points)
            walk = weights_matrix(index, np.full(index.shape, 1 / k, np.float32), len(self.points))
            drawn = (1 - self.own_share) * (walk @ self.smoothed) + self.own_share * points
            inputs.smoothed = unit_rows(drawn, self.angular)
        return inputs.smoothed

    def _neighbours(self, points: Array) -> Array:
        points, anchors = (np.ascontiguousarray(X[:, : self.searched_axes]) for X in (points, self.points))
        if self.pivots is None or self.shortlists is None:
            return nearest(points, anchors, self.n_neighbors)[0]
        homes = nearest(points, self.pivots, 1)[0][:, 0]
        return nearest_in_lists(points, anchors, self.shortlists, homes, self.n_neighbors)


@stored("anchor-linear")
class AnchorLinear(Scorer):
    """A linear model of a row's point on the anchors' axes, or of its smoothed point."""

    anchors: Anchors
    smoothed: bool
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        points = self.anchors.smooth(inputs) if self.smoothed else self.anchors.placed(inputs)
        return points @ self.weights + self.bias


@stored("cell")
class Cell:
    """An RBF network on the labels around one centre."""

    members: Array  # the labels' places in `CellNetworks.points`
    classes: Array  # the classes that occur among them
    gamma: float
    weights: Array  # members × classes


@stored("cell-networks")
class CellNetworks(Scorer):
    """Scores each row by the RBF network of its nearest cell."""

    anchors: Anchors
    centres: Array
    cells: tuple[Cell, ...]
    points: Array  # of every label, in float16
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        points = self.anchors.placed(inputs)
        homes = nearest(points, self.centres, 1)[0][:, 0]
        scores = np.zeros((len(points), len(self.weights)), np.float32)
        for number in np.unique(homes):
            cell, rows, centre = self.cells[number], np.flatnonzero(homes == number), self.centres[number]
            gammas, bias = np.full(len(cell.members), cell.gamma, "f4"), np.zeros(len(cell.classes), "f4")
            network = RBFNetwork("points", self.points[cell.members] - centre, gammas, cell.weights, bias)
            scores[np.ix_(rows, cell.classes)] = network.outputs(points[rows] - centre)
        return scores @ self.weights + self.bias

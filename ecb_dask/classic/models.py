"""The fitted models of the papers' other methods. Each has its own scores, and ECB's scaling and novelty."""

from typing import Protocol

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, stochastic_rows, weights_matrix
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.neighbors import Exhaustive, pair_distances
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.novelty import Novelty
from ecb_dask.models.prediction import Prediction
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored


class Head(Protocol):
    """The part of a fitted model that turns scaled rows into scores for the classes."""

    def scores(self, inputs: Inputs) -> Array:
        """Return log-probabilities (rows, classes), up to a constant in each row."""


@stored("classic")
class ClassicModel:
    """A fitted model that can answer a block of raw rows."""

    space: Space
    landmarks: Array
    head: Head
    novelty: Novelty

    def predict(self, block: Matrix, first_row: int = 0) -> Prediction:
        features, answered = self.space.scaling.features(block, first_row)
        inputs = Inputs(features, self.space, self.landmarks)
        proba = np.where(answered[:, None], softmax(self.head.scores(inputs)), np.nan)
        return Prediction(proba.astype(np.float32), np.where(answered, self.novelty.of(inputs), np.nan))


@stored("perceptron")
class Perceptron:
    """A network with one hidden layer of tanh units."""

    hidden_weights: Array
    hidden_bias: Array
    output_weights: Array
    output_bias: Array

    def hidden(self, X: Matrix) -> Array:
        return np.tanh(X @ self.hidden_weights + self.hidden_bias)

    def outputs(self, X: Matrix) -> Array:
        return self.hidden(X) @ self.output_weights + self.output_bias

    def scores(self, inputs: Inputs) -> Array:
        return self.outputs(inputs.features)


@stored("interpolation")
class Interpolation:
    """Answers a new row by the mean answer of the nearest fitted rows, weighted by 1/d².

    A fitted row is at distance 0 from itself, and so gets the answer that the fit gave it.
    """

    rows: Matrix
    proba: Array
    n_neighbors: int

    def scores(self, inputs: Inputs) -> Array:
        index = Exhaustive(self.rows, min(self.n_neighbors, len(self.proba))).query(inputs.features)
        d2 = pair_distances(inputs.features, self.rows, index).astype(np.float64) ** 2 + 1e-60
        weights = stochastic_rows(d2.min(axis=1, keepdims=True) / d2)
        return np.log(weights_matrix(index, weights, len(self.proba)) @ self.proba + 1e-30)

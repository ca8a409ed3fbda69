"""ClusterReg's two networks. Each call of `train` goes on from the weights that the last one left."""

from functools import partial

import numpy as np

from ecb_dask.classic.models import Perceptron
from ecb_dask.classic.scg import ScaledConjugateGradient
from ecb_dask.kernels.arrays import Array, Matrix, append_columns, squared_norms
from ecb_dask.kernels.loss import cross_entropy, gradient
from ecb_dask.kernels.rbf import design_matrix, median_squared_distance, newton_weights
from ecb_dask.models.scorers import RBFNetwork

INPUT_LENGTH = 4  # of a typical centred row, so that α means the same on any data


class RadialTrainer:
    """Trains an RBF network by Newton steps.

    Its Gaussians lie on the rows `centres`, and their σ is `width` times the median distance between rows.
    """

    def __init__(
        self, X: Matrix, centres: Array, width: float, alpha: float, rng: np.random.Generator
    ) -> None:
        gamma = 1 / (2 * width**2 * median_squared_distance(X, rng))
        self._centres, self._gammas = X[centres], np.full(len(centres), gamma, np.float32)
        design = design_matrix(X, self._centres, self._gammas)
        self._design, self._alpha = append_columns(design, np.ones(len(design))), alpha
        self._weights: Array | None = None

    def train(self, targets: Array, weights: Array, steps: int) -> Array:
        """Take some steps towards the `targets`, and return the rows' scores."""
        found = newton_weights(self._design, targets, weights, self._alpha, steps, self._weights)
        self._weights = found.astype(np.float32)
        return self._design @ self._weights

    def scorer(self) -> RBFNetwork:
        assert self._weights is not None
        return RBFNetwork("features", self._centres, self._gammas, self._weights[:-1], self._weights[-1])


class PerceptronTrainer:
    """Trains a network with one hidden layer of tanh units, by scaled conjugate gradient."""

    def __init__(
        self, X: Matrix, n_hidden: int, n_classes: int, alpha: float, rng: np.random.Generator
    ) -> None:
        self._X, self._alpha = X, alpha
        # The inputs are centred and scaled inside the products, so that sparse rows stay sparse.
        self._mean = np.asarray(X.mean(axis=0)).ravel()
        self._scale = (
            INPUT_LENGTH / max(float(squared_norms(X).mean() - self._mean @ self._mean), 1e-12) ** 0.5
        )
        self._shapes = (X.shape[1] + 1, n_hidden), (n_hidden + 1, n_classes)
        start = [rng.standard_normal(shape).ravel() / shape[0] ** 0.5 for shape in self._shapes]
        self._descent = ScaledConjugateGradient(np.concatenate(start).astype(X.dtype)[:, None])

    def objective(self, flat: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
        """Return the loss and its gradient, for the network's weights in one column."""
        network = self._network(flat)
        hidden = network.hidden(self._X)
        scores = hidden @ network.output_weights + network.output_bias
        errors = gradient(scores, targets, weights)
        back = errors @ network.output_weights.T * (1 - hidden**2)
        total = back.sum(axis=0)
        first = self._scale * (self._X.T @ back - np.outer(self._mean, total))
        slopes = np.concatenate([first.ravel(), total, (hidden.T @ errors).ravel(), errors.sum(axis=0)])
        value = cross_entropy(scores, targets, weights) + self._alpha / 2 * (flat * flat).sum(axis=0)
        return value, slopes[:, None] + self._alpha * flat

    def train(self, targets: Array, weights: Array, steps: int) -> Array:
        """Take some steps towards the `targets`, and return the rows' scores."""
        dtype = self._X.dtype
        self._descent.run(
            partial(self.objective, targets=targets.astype(dtype), weights=weights.astype(dtype)), steps
        )
        return self.scorer().outputs(self._X)

    def scorer(self) -> Perceptron:
        return self._network(self._descent.weights)

    def _network(self, flat: Array) -> Perceptron:
        cut = int(np.prod(self._shapes[0]))
        first, second = flat[:cut].reshape(self._shapes[0]), flat[cut:].reshape(self._shapes[1])
        inner = self._scale * first[:-1]
        return Perceptron(inner, first[-1] - self._mean @ inner, second[:-1], second[-1])

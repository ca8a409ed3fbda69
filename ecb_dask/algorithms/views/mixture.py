"""Classes are made of Gaussian clusters that show in the top principal components, amid much noise."""

from typing import ClassVar

import numpy as np

from ecb_dask.algorithms.views.base import Candidates, LabelledSet
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.kmeans import kmeans
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.ridge import feature_spectrum
from ecb_dask.models.scorers import MixtureTable, posterior
from ecb_dask.models.stored import stored

SIZES = (1, 2, 4)  # components for each class
EM_STEPS = 20
MAX_COMPONENTS = 400


@stored("mixture-view")
class MixtureView:
    name: ClassVar[str] = "mixture"
    supervised: ClassVar[bool] = False

    gates: Array
    gate_bias: Array

    @classmethod
    def learn(cls, coordinates: Array, n_components: int, seed: int) -> "MixtureView":
        """EM with one shared covariance. K means span K − 1 dimensions, so the rest are left out."""
        n_components = min(n_components, MAX_COMPONENTS, max(len(coordinates) // 5, 2))
        X = np.ascontiguousarray(coordinates[:, : max(n_components - 1, 2)])
        means = kmeans(X, n_components, generator(seed, "mixture", n_components), iterations=15, restarts=3)
        Q = one_hot(nearest(X, means, 1)[0][:, 0], len(means))
        moments = X.T.astype(np.float64) @ X
        moments += (1e-4 * np.trace(moments) / len(moments) + 1e-12) * np.eye(len(moments))
        for _ in range(EM_STEPS):
            counts = Q.sum(axis=0, dtype=np.float64) + 1e-6
            means = Q.T @ X / counts[:, None]
            gates = np.linalg.solve((moments - means.T * counts @ means) / len(X), means.T)
            bias = np.log(counts) - (means * gates.T).sum(axis=1) / 2
            view = cls(gates.astype(np.float32), bias.astype(np.float32))
            Q = softmax(X @ view.gates + view.gate_bias)
        return view

    def fit(self, given: LabelledSet) -> Candidates:
        Q, reference = (
            posterior(rows, self.gates, self.gate_bias) for rows in (given.inputs, given.reference)
        )
        ridges = given.ridges(feature_spectrum(Q), Q, reference)
        n_classes = given.labels.n_classes  # finer mixtures are less likely to hold
        table = MixtureTable(self.gates, self.gate_bias, ridges.weights, ridges.bias)
        return Candidates(table, ridges.held_out, prior=0.4 * min(n_classes / Q.shape[1], 1))

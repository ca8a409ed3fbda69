"""Classes are made of Gaussian clusters that show in the top principal components, amid much noise."""

import numpy as np

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.view import Candidates, View
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.kmeans import kmeans
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.ridge import feature_spectrum
from ecb_dask.models.scorers import MixtureTable, posterior
from ecb_dask.models.stored import stored

EM_STEPS = 20
MAX_COMPONENTS = 400


@stored("mixture-view")
class MixtureView(View):
    name = "mixture"

    gates: Array
    gate_bias: Array

    @classmethod
    def learn(cls, coordinates: Array, n_components: int, seed: int) -> "MixtureView":
        """Fit a Gaussian mixture with one shared covariance, by EM.

        K means span K − 1 dimensions, so the rest are left out. scikit-learn's takes 4 times as long, since
        it does not use that the posterior is linear.
        """
        n_components = min(n_components, MAX_COMPONENTS, max(len(coordinates) // 5, 2))
        X = np.ascontiguousarray(
            coordinates[: max(TUNING.reference_rows, 50 * n_components), : max(n_components - 1, 2)]
        )
        means = kmeans(X, n_components, generator(seed, "mixture", n_components))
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

    def prior(self, given: LabelledSet) -> float:
        """Return a low prior, and a lower one for a finer mixture.

        It is right about few data sets, but on those it is far better than the other views.
        """
        return min(given.labels.n_classes / len(self.gate_bias), 1) / TUNING.prior_odds

    def fit(self, given: LabelledSet) -> Candidates:
        Q, reference = (
            posterior(rows, self.gates, self.gate_bias) for rows in (given.inputs, given.reference)
        )
        ridges = given.ridges(feature_spectrum(Q), Q, reference)
        table = MixtureTable(self.gates, self.gate_bias, ridges.weights, ridges.bias)
        return Candidates(table, ridges.held_out, given.ridge_priors)

"""Classes are parted by planes."""

import numpy as np

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.view import MAX_BASIS, Candidates, View
from ecb_dask.kernels.arrays import dense
from ecb_dask.kernels.ridge import kernel_spectrum
from ecb_dask.models.scorers import Linear
from ecb_dask.models.stored import stored


@stored("linear-view")
class LinearView(View):
    name = "linear"
    supervised = True

    def prior(self, given: LabelledSet) -> float:
        return TUNING.prior_odds * given.sufficiency

    def fit(self, given: LabelledSet) -> Candidates:
        # Through the labels' inner products, so that sparse rows stay sparse. A few a feature span all.
        X = given.inputs.features.astype(np.float64)
        basis = X[: min(MAX_BASIS, 4 * X.shape[1])]
        kernel = dense(X @ basis.T)
        ridges = given.ridges(kernel_spectrum(kernel), kernel, dense(given.reference.features @ basis.T))
        return Candidates(Linear(basis.T @ ridges.weights, ridges.bias), ridges.held_out, given.ridge_priors)

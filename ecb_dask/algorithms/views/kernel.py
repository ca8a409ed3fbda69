"""Rows that are close have the same class."""

import numpy as np

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.views.view import MAX_BASIS, Candidates, View
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.rbf import design_matrix, median_squared_distance
from ecb_dask.kernels.ridge import Ridges, kernel_spectrum
from ecb_dask.models.scorers import RBFNetwork
from ecb_dask.models.stored import stored


def fit_kernel(labelled: Matrix, reference: Matrix, given: LabelledSet) -> tuple[Matrix, Array, Ridges]:
    """Fit Gaussians on the labelled rows, as wide as the median distance. Return centres, γ and ridges."""
    centres = labelled[:MAX_BASIS]
    gamma = 1 / median_squared_distance(reference, generator(given.seed, "kernel"))
    gammas = np.full(centres.shape[0], gamma, np.float32)
    kernel = design_matrix(labelled, centres, gammas)
    ridges = given.ridges(kernel_spectrum(kernel), kernel, design_matrix(reference, centres, gammas))
    return centres, gammas, ridges


@stored("kernel-view")
class KernelView(View):
    name = "kernel"
    supervised = True
    slow = True

    def fit(self, given: LabelledSet) -> Candidates:
        centres, gammas, ridges = fit_kernel(given.inputs.features, given.reference.features, given)
        network = RBFNetwork("features", centres, gammas, ridges.weights, ridges.bias)
        return Candidates(network, ridges.held_out, given.ridge_priors)

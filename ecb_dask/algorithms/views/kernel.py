"""Rows that are close have the same class."""

from typing import ClassVar

import numpy as np

from ecb_dask.algorithms.views.base import MAX_BASIS, Candidates, Lesson
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.rbf import design_matrix, median_squared_distance
from ecb_dask.kernels.ridge import kernel_spectrum
from ecb_dask.models.scorers import RBFNetwork
from ecb_dask.models.stored import stored


@stored("kernel-view")
class KernelView:
    name: ClassVar[str] = "kernel"
    supervised: ClassVar[bool] = True

    width: float  # as a share of the median squared distance

    def fit(self, lesson: Lesson) -> Candidates:
        X, reference = lesson.inputs.features, lesson.reference.features
        centres = X[:MAX_BASIS]
        gamma = 1 / (self.width * median_squared_distance(reference, generator(lesson.seed, "kernel")))
        gammas = np.full(centres.shape[0], gamma, np.float32)
        kernel = design_matrix(X, centres, gammas)
        ridges = lesson.ridges(kernel_spectrum(kernel), kernel, design_matrix(reference, centres, gammas))
        return Candidates(
            RBFNetwork("features", centres, gammas, ridges.weights, ridges.bias), ridges.held_out
        )

"""A student: ridge regression that learns imperfect targets, and predicts each row without its own."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from ecb_dask.kernels.arrays import Array, Matrix, distinct_rows, squared_norms
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.rbf import design_matrix
from ecb_dask.kernels.ridge import feature_spectrum
from ecb_dask.kernels.statistics import principal_axes
from ecb_dask.models.space import Space
from ecb_dask.models.weak import Basis

AXES = 256  # many classes differ in directions that the first few axes lose
CENTRES_A_CLASS, LEAST_CENTRES, MOST_CENTRES = 8, 128, 800  # every row of the data pays for each
REACHED = 6  # centres
AXIS_ROWS = 5000
PENALTIES = (0.003, 0.03, 0.3, 1, 3, 10, 30, 100)  # relative to a row's variance


def with_more_axes(space: Space, features: Matrix, seed: int) -> Space:
    """The same scaling, with the principal axes of these rows, which are in a random order."""
    axes = principal_axes(features[:AXIS_ROWS], space.mean, AXES, generator(seed, "more-axes"))
    return replace(space, axes=axes, gains=None)


def learn_basis(features: Matrix, space: Space, n_classes: int, seed: int) -> tuple[Basis, Array]:
    """The basis, and the rows' points in it. `space` lends its scaling."""
    rng = generator(seed, "student")
    order = rng.permutation(features.shape[0])
    space = with_more_axes(space, features[order[:AXIS_ROWS]], seed)
    points = space.place(space.coordinates(features))
    n_centres = np.clip(CENTRES_A_CLASS * n_classes, LEAST_CENTRES, MOST_CENTRES)
    centres = points[order[distinct_rows(points[order[:AXIS_ROWS]])[0][:n_centres]]]
    # A Gaussian reaches a few other centres: it is broad in many true dimensions, and narrow in few.
    reach = np.median(nearest(centres, centres, min(REACHED + 1, len(centres)))[1][:, -1])
    return Basis(space, centres, 1 / max(float(reach), 1e-12)), points


class Student:
    """A ridge regression that is factorised once, on the `taught` rows, and then learns any targets."""

    def __init__(self, basis: Basis, points: Array, taught: Array) -> None:
        gammas = np.full(len(basis.centres), basis.gamma, np.float32)
        gaussians = design_matrix(points, basis.centres, gammas)
        # The penalty is then the function's norm under the sum of a linear and a Gaussian kernel (Nyström).
        values, vectors = scipy.linalg.eigh(design_matrix(basis.centres, basis.centres, gammas).astype(float))
        kept = values > 1e-4 * values[-1]
        whitening = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        parts, to_parts = (
            [points, gaussians @ whitening],
            [np.eye(points.shape[1], dtype=np.float32), whitening],
        )
        scales = [np.float32(1 / np.sqrt(part.var(axis=0).sum() + 1e-12)) for part in parts]
        design = np.hstack(list(map(np.multiply, scales, parts)))
        to_design = scipy.linalg.block_diag(*map(np.multiply, scales, to_parts))

        centre = design[taught].mean(axis=0)
        _, self.values, to_weights = feature_spectrum(design[taught])
        to_vectors = (to_weights / self.values).astype(np.float32)
        self.taught, self.vectors = taught, (design - centre) @ to_vectors
        self.to_weights = np.vstack([to_design @ to_vectors, -centre @ to_vectors])
        n = max(int(taught.sum()), 2)
        ridges = np.c_[list(PENALTIES)] * self.values.sum() / n
        self.gains = (self.values / (self.values + ridges)).astype(np.float32)
        self.leverages = np.minimum(self.gains @ (self.vectors**2).T + 1 / n, 1 - 1e-5) * taught

    def best_penalty(self, targets: Array) -> int:
        """The place in `PENALTIES` of the least held-out squared error."""
        errors = (self.learn(targets, i)[0] - targets for i in range(len(PENALTIES)))
        return int(np.argmin([squared_norms(error) @ self.taught for error in errors]))

    def learn(self, targets: Array, penalty: int) -> tuple[Array, Array]:
        """Each row's held-out scores, and the weights for `Basis.outputs`."""
        mean = targets[self.taught].mean(axis=0)
        solution = self.gains[penalty][:, None] * (self.vectors.T @ ((targets - mean) * self.taught[:, None]))
        leverages, weights = self.leverages[penalty][:, None], self.to_weights @ solution
        weights[-1] += mean
        return (self.vectors @ solution + mean - leverages * targets) / (1 - leverages), weights

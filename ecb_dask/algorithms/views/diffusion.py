"""Labels spread through dense regions: between landmarks that share rows, or along the neighbour graph.

Both are Gaussian fields on the landmarks, whose precision is a Laplacian plus a little damping.
"""

from typing import ClassVar, Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ecb_dask.algorithms.pool import Neighbourhood, PoolBlock
from ecb_dask.algorithms.views.base import MAX_BASIS, Candidates, Lesson
from ecb_dask.kernels.arrays import Matrix, canonical, dense, row_sums, scale_rows, stochastic_rows
from ecb_dask.kernels.ridge import Ridges, kernel_spectrum
from ecb_dask.models.scorers import LandmarkTable
from ecb_dask.models.stored import stored

DAMPING = 0.001


def _spread(precision: Matrix, Z: Matrix, reference: Matrix, lesson: Lesson) -> Ridges:
    """Ridges whose weights are a table over the landmarks."""
    matrix = precision.toarray().astype(np.float64)
    matrix[np.diag_indices_from(matrix)] += 1e-6 * matrix.trace() / len(matrix) + 1e-9
    factor = scipy.linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
    fields = scipy.linalg.cho_solve(factor, dense(Z[:MAX_BASIS]).T, check_finite=False)
    kernel = Z @ fields
    ridges = lesson.ridges(kernel_spectrum(kernel), kernel, reference @ fields)
    return ridges._replace(weights=(fields @ ridges.weights).astype(np.float32))


@stored("cluster-view")
class ClusterView:
    """On the graph of landmark spectral clustering."""

    name: ClassVar[str] = "cluster"
    supervised: ClassVar[bool] = False

    precision: Matrix

    @classmethod
    def learn(cls, gram: Matrix) -> "ClusterView":
        return cls(sp.diags_array(gram.sum(axis=1)) - (1 - DAMPING) * gram)

    def fit(self, lesson: Lesson) -> Candidates:
        ridges = _spread(self.precision, lesson.inputs.weights, lesson.reference.weights, lesson)
        return Candidates(LandmarkTable(ridges.weights, ridges.bias), ridges.held_out)


@stored("manifold-view")
class ManifoldView:
    """On the neighbour graph, restricted to landmark weights that were smoothed along it."""

    name: ClassVar[str] = "manifold"
    supervised: ClassVar[bool] = False

    precision: Matrix
    typical: Matrix  # the mean smoothed weights of each landmark's rows

    @classmethod
    def learn(cls, block: PoolBlock, near: Neighbourhood) -> Self | None:
        return cls._on(near.graph, near.smoothed, block.weights)

    @classmethod
    def _on(cls, graph: Matrix, S: Matrix, Z: Matrix) -> Self:
        wide, graph = S.astype(np.float64), graph.astype(np.float64)
        precision = wide.T @ (scale_rows(wide, (1 + DAMPING) * row_sums(graph)) - graph @ wide)
        return cls(canonical(precision), canonical(stochastic_rows(canonical(Z.T @ S))))

    def fit(self, lesson: Lesson) -> Candidates:
        weights, bias, held_out = _spread(self.precision, lesson.smoothed, lesson.smoothed_reference, lesson)
        # A new row has no place in the graph, and sees it through the landmarks.
        return Candidates(LandmarkTable(self.typical @ weights, bias), held_out, LandmarkTable(weights, bias))


@stored("path-view")
class PathView(ManifoldView):
    """On the narrow graph, which landmarks are too coarse for: only a small pool has one."""

    name: ClassVar[str] = "path"

    @classmethod
    def learn(cls, block: PoolBlock, near: Neighbourhood) -> Self | None:
        return None if near.narrow is None else cls._on(near.narrow, near.smoothed, block.weights)

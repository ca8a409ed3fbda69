"""Labels spread through dense regions: between landmarks that share rows, or along the neighbour graph.

Both are Gaussian fields on the landmarks, whose precision is a Laplacian plus a little damping.
"""

from functools import reduce
from operator import add
from typing import ClassVar, Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.spatial.distance import pdist

from ecb_dask.algorithms.graph.pool import PoolBlock
from ecb_dask.algorithms.graph.smoothing import Neighbourhood
from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.view import MAX_BASIS, Candidates, Edges, View
from ecb_dask.kernels.arrays import (
    Array,
    Matrix,
    canonical,
    dense,
    one_hot,
    row_sums,
    squared_norms,
    stochastic_rows,
)
from ecb_dask.kernels.graphs import mutual_graph, narrow_weights, single_linkage, strongest_only
from ecb_dask.kernels.ridge import Ridges, kernel_spectrum
from ecb_dask.models.scorers import LandmarkTable
from ecb_dask.models.stored import stored


def _spread(precision: Matrix, Z: Matrix, reference: Matrix, given: LabelledSet) -> tuple[Ridges, Array]:
    """Fit a Gaussian field to the labels.

    Return ridges whose weights are a table over landmarks, and priors.
    """
    matrix = precision.toarray().astype(np.float64)
    matrix[np.diag_indices_from(matrix)] += 1e-7 * matrix.trace() / len(matrix) + 1e-9
    factor = np.linalg.cholesky(matrix).T, False  # SciPy's would hold the GIL against the other views
    fields = scipy.linalg.cho_solve(factor, dense(Z[:MAX_BASIS]).T, check_finite=False)
    kernel = Z @ fields
    ridges = given.ridges(kernel_spectrum(kernel), kernel, reference @ fields)
    table = (fields @ ridges.weights).astype(np.float32)
    candidates = np.split(reference @ table + ridges.bias, ridges.held_out.shape[1], axis=1)
    return ridges._replace(weights=table), given.ridge_priors * [_gap_odds(scores) for scores in candidates]


def _gap_odds(scores: Array) -> float:
    """Return a factor for a field's prior: 1, or far more if the field is flat within each class.

    A field is smooth on its graph, so it can step only where the data has a gap. Gaps that part the labels
    by class are strong evidence, even with too few labels to hold any out.
    """
    classes = scores.argmax(axis=1)
    members = one_hot(classes, scores.shape[1]).astype(np.float64)
    if not members.any(axis=0).all():
        return 1
    means = members.T @ scores / members.sum(axis=0)[:, None]
    # Against the smallest step, or a few cut-off outliers would pass for gaps between all the classes.
    half_step = max(pdist(means, "sqeuclidean").min() / 4, 1e-12)
    unevenness = squared_norms(scores - means[classes]).mean() / half_step
    return max(TUNING.flatness / (unevenness + TUNING.flatness**2), 1) ** 2


@stored("cluster-view")
class ClusterView(View):
    """Spreads the labels on the graph of landmark spectral clustering."""

    name = "cluster"
    edges: ClassVar[Edges] = "broad"

    precision: Matrix

    @classmethod
    def learn(cls, gram: Matrix) -> Self:
        """Build the field with almost no damping, so that a label fills all that is connected to it."""
        return cls(sp.diags_array(gram.sum(axis=1)) - (1 - 1e-6) * gram)

    def prior(self, given: LabelledSet) -> float:
        return 1 / TUNING.prior_odds  # one stray row can join two chains

    def fit(self, given: LabelledSet) -> Candidates:
        ridges, priors = _spread(self.precision, given.inputs.weights, given.reference.weights, given)
        return Candidates(LandmarkTable(ridges.weights, ridges.bias), ridges.held_out, priors)


@stored("manifold-view")
class ManifoldView(View):
    """Spreads the labels on the neighbour graph, through landmark weights that were smoothed along it."""

    name = "manifold"
    edges: ClassVar[Edges] = "broad"

    precision: Matrix
    typical: Matrix  # the mean smoothed weights of each landmark's rows

    @classmethod
    def sums(cls, block: PoolBlock, near: Neighbourhood, rows: slice) -> tuple[Matrix, Matrix]:
        """Return what some of the block's nodes add to SᵀLS and to ZᵀS, for `from_sums`."""
        S, graph = near.smoothed.astype(np.float64), cls._graph(near)[rows].astype(np.float64)
        # With the Laplacian formed first, the large product is made once and never converted.
        degrees = sp.diags_array(
            (1 + TUNING.damping) * row_sums(graph), offsets=rows.start, shape=graph.shape
        )
        pulled = (degrees - graph).tocsr() @ S
        return S[rows].T.tocsr() @ pulled, block.weights[rows].T.tocsr() @ near.smoothed[rows]

    @classmethod
    def from_sums(cls, sums: list[tuple[Matrix, Matrix]]) -> Self:
        precision, typical = (canonical(reduce(add, terms)) for terms in zip(*sums, strict=True))
        return cls(precision, canonical(stochastic_rows(typical)))

    @staticmethod
    def _graph(near: Neighbourhood) -> Matrix:
        return near.graph

    def prior(self, given: LabelledSet) -> float:
        return TUNING.prior_odds

    def fit(self, given: LabelledSet) -> Candidates:
        ridges, priors = _spread(self.precision, given.smoothed, given.smoothed_reference, given)
        # A new row has no place in the graph, and sees it through the landmarks.
        for_new_rows = LandmarkTable(self.typical @ ridges.weights, ridges.bias)
        return Candidates(for_new_rows, ridges.held_out, priors, LandmarkTable(ridges.weights, ridges.bias))


@stored("path-view")
class PathView(ManifoldView):
    """Spreads the labels on the narrow edges, in a pool that is small enough to be solved on its rows."""

    name = "path"
    edges = "narrow"

    def prior(self, given: LabelledSet) -> float:
        return 1 / TUNING.prior_odds  # one stray row can join two chains

    @staticmethod
    def _graph(near: Neighbourhood) -> Matrix:
        return mutual_graph(near.region.neighbours, narrow_weights(near.region.distances**2))


@stored("landmark-path-view")
class LandmarkPathView(ClusterView):
    """The path view of a larger pool, between the landmarks' cells. Near repeats then count once."""

    name = "path"
    edges = "narrow"

    @classmethod
    def between(cls, landmarks: Array, block: PoolBlock, n_neighbours: int) -> Self:
        owners = strongest_only(block.weights).indices
        index, d2 = single_linkage(landmarks, block.points, owners, n_neighbours)
        graph = mutual_graph(index, narrow_weights(d2)).astype(np.float64)
        return cls(sp.diags_array((1 + TUNING.damping) * row_sums(graph)) - graph)

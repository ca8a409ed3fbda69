"""In a table, rows are alike if each column ranks them alike, whatever its unit or its tails."""

from typing import Self

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.kernel import fit_kernel
from ecb_dask.algorithms.views.view import Candidates, View
from ecb_dask.kernels.arrays import Matrix, dense
from ecb_dask.models.scorers import Ramps, RankNetwork
from ecb_dask.models.stored import stored

QUANTILES = np.linspace(0, 1, 13)


@stored("rank-view")
class RankView(View):
    name = "ranks"
    supervised = True

    ramps: Ramps

    @classmethod
    def learn(cls, sample: Matrix) -> Self:
        parts = []
        by_column = sample.tocsc() if sp.issparse(sample) else sample
        for column in range(sample.shape[1]):
            values = np.sort(dense(by_column[:, [column]]).ravel())
            knots = np.unique(np.quantile(values, QUANTILES, method="nearest"))
            below, up_to = np.searchsorted(values, knots), np.searchsorted(values, knots, "right")
            ranks = (below + up_to) / (2 * len(values))
            parts.append((np.full(len(knots) - 1, column), knots[:-1], knots[1:], np.diff(ranks)))
        columns, lows, highs, rises = map(np.concatenate, zip(*parts, strict=True))
        return cls(Ramps(columns, lows, highs, np.sqrt(rises).astype(np.float32)))

    def prior(self, given: LabelledSet) -> float:
        return TUNING.table_prior * given.tabular * given.sufficiency

    def fit(self, given: LabelledSet) -> Candidates:
        labelled, reference = (self.ramps.of(rows.features) for rows in (given.inputs, given.reference))
        centres, gammas, ridges = fit_kernel(labelled, reference, given)
        centres = np.ascontiguousarray(centres)  # as a loaded model has them, since BLAS rounds by the order
        network = RankNetwork(self.ramps, centres, gammas, ridges.weights, ridges.bias)
        return Candidates(network, ridges.held_out, given.ridge_priors)

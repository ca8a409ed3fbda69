"""What the fitted rows look like, so that a new row can be measured against them."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from ecb_dask.kernels.arrays import Array, Matrix, squared_norms, unit_rows
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.statistics import principal_axes
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.prediction import NOVEL
from ecb_dask.models.stored import stored

NEIGHBOURS = 5
FALSE_ALARMS = 0.025  # the share of usual rows that are called novel for their distance
SLOPE = 2.5
MEDIAN = float(expit(-SLOPE))  # the novelty of the median fitted row
LEAST_ROWS = 20  # fewer say nothing of what is usual
DIRECTED_AXES = 4  # in fewer, a chance gap between directions is a ray that cuts across the rows
CELLS, ROWS_A_CELL = 100, 7
NEGLIGIBLE = 0.01  # of the rows' spread; it is added to distances, so that repeated rows have a logarithm


@stored("usual-rows")
class UsualRows:
    """Measures how unlike the fitted rows a new row is.

    Some fitted rows are kept, and others are held out, to show how far from those a usual row lies. The
    held-out rows take no part in the axes either, so they are measured exactly as a new row is.
    """

    mean: Array  # of each feature
    variances: Array
    axes: Array
    points: Array  # the kept rows
    radii: Array  # for each, how far its direction is from those of its neighbours
    medians: Array  # of the held-out rows' `_log_distances`
    spreads: Array
    limits: tuple[float, float]  # the held-out rows' median score, and that from which a row is novel
    cell_counts: Array  # the held-out rows that are nearest to each of the first points
    n_novel: int  # of the held-out rows
    hashes: tuple[Array, Array]  # sorted, of the kept rows and of the held-out ones

    @classmethod
    def learn(cls, sample: Inputs) -> "UsualRows | None":
        """Learn from a uniform sample in random order. As many rows are kept as there are landmarks."""
        features, mean = sample.features, sample.space.mean
        if features.shape[0] < LEAST_ROWS:
            return None
        n_kept = min(max(len(sample.landmarks), LEAST_ROWS), features.shape[0] // 2)
        kept, held_out = features[:n_kept], features[n_kept:]
        axes = principal_axes(kept, mean, sample.space.axes.shape[1], generator(0, "usual"))
        axes = _rounded(axes) if len(axes) > axes.shape[1] else axes
        points = _rounded(kept @ axes - mean @ axes)
        directions = unit_rows(points)
        radii = np.sqrt(nearest(directions, directions, NEIGHBOURS + 1)[1][:, 1:]).mean(axis=1)
        none, variances = np.empty(0), _variances(features, mean)
        hashes = np.sort(_hashes(kept)), np.sort(_hashes(held_out))
        usual = cls(mean, variances, axes, points, radii, none, none, (0, 1), none, 0, hashes)

        distances = usual._log_distances(held_out)
        medians, high = np.quantile(distances, [0.5, 0.95], axis=0)
        usual = replace(usual, medians=medians, spreads=np.maximum(high - medians, 0.05))
        scores = usual._scores(distances)
        middle, limit = np.quantile(scores, [0.5, 1 - FALSE_ALARMS], method="higher").tolist()
        usual = replace(usual, limits=(middle, max(limit, middle + 0.5)))
        n_cells = np.clip(len(scores) // ROWS_A_CELL, 1, min(CELLS, n_kept))
        usual = replace(usual, cell_counts=np.zeros(n_cells))
        n_novel = int(np.sum(usual._novelty(scores) > NOVEL))
        return replace(usual, cell_counts=usual.count_cells(held_out), n_novel=n_novel)

    def novelty(self, features: Matrix) -> Array:
        """Return each row's novelty, from 0 to 1. It is 0.5 where hardly any fitted row lies farther out."""
        return self._novelty(self._scores(self._log_distances(features)))

    def has(self, features: Matrix) -> Array:
        """Return which rows are in the sample, and so are no new rows at all."""
        hashes = _hashes(features)
        kept, held_out = (
            known.take(np.searchsorted(known, hashes), mode="clip") == hashes for known in self.hashes
        )
        return kept | held_out

    def count_cells(self, features: Matrix) -> Array:
        """Count the rows that are nearest to each of the first points."""
        cells = nearest(self._place(features), self.points[: len(self.cell_counts)], 1)[0][:, 0]
        return np.bincount(cells, minlength=len(self.cell_counts))

    def _place(self, features: Matrix) -> Array:
        return features @ self.axes - self.mean @ self.axes

    def _log_distances(self, features: Matrix) -> Array:
        """Return each row's log distances to the nearest points, the nearest directions and the axes' span.

        Directions find a class among rows of unlike length, such as cells of unlike depth.
        """
        points, variance = self._place(features), self.variances.sum() + 1e-30
        apart = np.sqrt(nearest(points, self.points, NEIGHBOURS)[1]).mean(axis=1)
        index, d2 = nearest(unit_rows(points), unit_rows(self.points), NEIGHBOURS)
        turned = (np.sqrt(d2).mean(axis=1) + NEGLIGIBLE) / (self.radii[index].mean(axis=1) + NEGLIGIBLE)
        turned = turned if points.shape[1] >= DIRECTED_AXES else np.ones_like(turned)
        lengths = squared_norms(features) - 2 * (features @ self.mean) + self.mean @ self.mean
        outside = np.sqrt(np.maximum(lengths - squared_norms(points), 0) + NEGLIGIBLE * variance)
        return np.log(np.column_stack([apart + NEGLIGIBLE * np.sqrt(variance), turned, outside]))

    def _scores(self, distances: Array) -> Array:
        """Combine each row's distances by a soft maximum, since one unusual distance is enough."""
        return np.logaddexp.reduce(2 * (distances - self.medians) / self.spreads, axis=1)

    def _novelty(self, scores: Array) -> Array:
        middle, limit = self.limits
        return expit(SLOPE * (scores - limit) / (limit - middle)).astype(np.float32)


def _rounded(values: Array) -> Array:
    """Round to 8 significant bits, which is finer than `NEGLIGIBLE` and halves their size when saved."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.round(256 * mantissas) / 256, exponents)


def _variances(features: Matrix, mean: Array) -> Array:
    if not sp.issparse(features):
        return np.mean((features - mean) ** 2, axis=0)
    return np.maximum((features * features).mean(axis=0) - 2 * mean * features.mean(axis=0) + mean**2, 0)


def _hashes(features: Matrix) -> Array:
    """Hash each row to 32 bits, by a random sum of its cells' bits. Dense and sparse rows agree."""
    factors = generator(0, "hashes").integers(2**64, size=features.shape[1], dtype=np.uint64)
    is_sparse = sp.issparse(features)
    cells = features.data if is_sparse else features
    bits = (cells.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)  # -0 becomes 0
    if is_sparse:
        bits = sp.csr_array((bits, features.indices, features.indptr), shape=features.shape)
    return ((bits @ factors) >> np.uint64(32)).astype(np.uint32)

"""How raw rows become float32 features, and features become points in a few dimensions."""

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, signed_power, squared_norms, unit_rows
from ecb_dask.kernels.cells import filled, missing_cells
from ecb_dask.models.coverage import Coverage, cells_equal, has_enough, missing_cell_error, refused_cell
from ecb_dask.models.stored import stored

FARTHEST = 1e12  # scaled cells are held within this, so that their squares stay finite in float32


@stored("scaling")
class Scaling:
    """Turns raw rows into features.

    Dense and sparse rows give the same features, since only columns that are hardly ever 0 are shifted.
    """

    missing: str
    fill: Array
    shift: Array  # float64
    scale: Array  # float64
    rooted: float  # at 1, signed square roots come first, which tames counts
    unit: float  # at 1, rows end with length 1
    names: tuple[str, ...] | None = None
    coverage: Coverage | None = None

    def answered(self, block: Matrix) -> Array:
        """Return which rows have enough cells to get an answer.

        Counts are compared by their direction, and a row of zeros has none. A model from before there was
        `coverage` goes on answering such rows.
        """
        enough = has_enough(block, self.missing, self.coverage)
        if self.unit > 0.5 and self.coverage is not None and self.missing != "impute":
            enough &= cells_equal(block, 0) < block.shape[1]
        return enough

    def features(self, block: Matrix, first_row: int = 0) -> tuple[Matrix, Array]:
        """Return the scaled rows, with their missing cells filled, and which of them get an answer."""
        answered = self.answered(block)
        if len(missing_cells(block)[0]):
            if cell := refused_cell(block, self.missing):
                row, column = cell
                name = self.names[column] if self.names else column
                raise missing_cell_error(first_row + row, name, self.missing)
            block = filled(block, self.fill)
        if self.rooted:
            block = signed_power(block, 1 - self.rooted / 2)
        X = self._scaled_sparse(block) if sp.issparse(block) else self._scaled(block, self.shift, self.scale)
        return (unit_rows(X, self.unit) if self.unit else X), answered

    def _scaled(self, values: Array, shift: Array, scale: Array) -> Array:
        exact = np.result_type(values.dtype, np.float32)
        if shift.any():
            values = values - shift.astype(exact)
        with np.errstate(over="ignore"):
            values = np.multiply(values, scale.astype(exact), dtype=exact)
        return np.clip(values, -FARTHEST, FARTHEST, out=values).astype(np.float32, copy=False)

    def _scaled_sparse(self, block: Matrix) -> Matrix:
        if self.shift.any():
            block = block - sp.csr_array(np.ones((block.shape[0], 1))) @ sp.csr_array(self.shift[None])
        values = self._scaled(block.data, np.zeros(1), self.scale[block.indices])
        return sp.csr_array((values, block.indices, block.indptr), shape=block.shape)


@stored("space")
class Space:
    """Takes raw rows to features, then to coordinates on the principal axes, and then to points."""

    scaling: Scaling
    mean: Array  # of the features
    axes: Array  # principal axes, as columns
    angular: float  # at 1, points keep only their direction from the mean
    gains: Array | None = None  # each axis's weight in a point

    def coordinates(self, features: Matrix) -> Array:
        return features @ self.axes - self.mean @ self.axes

    def place(self, coordinates: Array) -> Array:
        points = coordinates if self.gains is None else coordinates * self.gains
        return unit_rows(points, self.angular) if self.angular else points

    def points(self, block: Matrix, first_row: int = 0) -> Array:
        """Return the points of raw rows, which landmarks, neighbours and RBF networks work on."""
        return self.place(self.coordinates(self.scaling.features(block, first_row)[0]))

    def squared_lengths(self, features: Matrix) -> Array:
        """Return each row's squared distance from the mean."""
        return np.maximum(squared_norms(features) - 2 * (features @ self.mean) + self.mean @ self.mean, 0)

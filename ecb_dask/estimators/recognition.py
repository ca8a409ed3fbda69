"""Tells the data that a model was fitted on from new rows, without keeping anything as long as the data."""

import zlib

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Executor, Lazy, Rows, task
from ecb_dask.kernels.arrays import Array, Matrix, canonical
from ecb_dask.kernels.draws import sample_members
from ecb_dask.models.labels import Labels
from ecb_dask.models.stored import stored

LABELLED_ROWS, FURTHER_ROWS = 8, 200


@stored("fitted-data")
class FittedData:
    """The number of fitted rows, and a checksum of a few of them."""

    n_rows: int
    rows: Array
    checksum: int  # of those rows

    @classmethod
    def of(cls, rows: Rows, labels: Labels, executor: Executor) -> "FittedData":
        """Sum up a few labelled rows of one block, which the fit reads anyway; or more, of data in memory."""
        first = labels.rows[:LABELLED_ROWS] if len(labels.rows) else np.zeros(1, np.int64)
        chosen = first[first < rows.bounds[np.searchsorted(rows.bounds, first[0], "right")]]
        if rows.in_memory:
            chosen = np.union1d(chosen, sample_members(0, "recognise", rows.n_rows, FURTHER_ROWS)[1])
        [checksum] = executor.compute([task("recognise", _checksum, rows.take("recognise", chosen))])
        return cls(rows.n_rows, chosen, checksum)

    def differs_from(self, rows: Rows) -> bool | Lazy:
        """Tell whether the rows are other data. If that takes reading, the answer is lazy."""
        if rows.n_rows != self.n_rows:
            return True
        return task("recognise", _differs, rows.take("recognise", self.rows), self.checksum)

    def matches(self, rows: Rows, executor: Executor) -> bool:
        differs = self.differs_from(rows)
        return not (executor.compute([differs])[0] if isinstance(differs, Lazy) else differs)


def _differs(matrix: Matrix, checksum: int) -> bool:
    return _checksum(matrix) != checksum


def _checksum(matrix: Matrix) -> int:
    """Return a checksum that is the same for any type of matrix that holds the same numbers."""
    with np.errstate(over="ignore"):
        cells = canonical(sp.csr_array(matrix.astype(np.float32)))
    places = cells.indices[cells.data != 0].astype(np.int64)
    return zlib.crc32(np.nan_to_num(cells.data[cells.data != 0]).tobytes() + places.tobytes())

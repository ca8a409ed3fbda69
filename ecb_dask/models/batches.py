"""The shifts that lay batches over one another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, dense
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored


@stored("batch-shifts")
class BatchShifts:
    shifts: Array  # batches × features
    support: Array  # for each batch, the share of its measured shift that was borne out
    logarithmic: bool  # counts and sparse data are multiplied by exp(shift), which keeps their zeros
    movable: Array  # the features that are no indicators
    space: Space  # in which populations are matched
    reference: Matrix  # some shifted rows of all batches, to match a new one with
    names: tuple[str, ...] = ()  # of the batches; release 0.2.0 kept none

    def of(self, names: Sequence[str]) -> "BatchShifts":
        """Return the shifts of these batches alone, in their order."""
        places = {name: place for place, name in enumerate(self.names)}
        chosen = [places[name] for name in names]
        return replace(self, shifts=self.shifts[chosen], support=self.support[chosen], names=tuple(names))

    def with_batch(self, name: str, shift: Array, support: float) -> "BatchShifts":
        names = self.names or tuple(f"(unnamed {place})" for place in range(len(self.shifts)))
        shifts, supports = np.vstack([self.shifts, shift]), np.append(self.support, support)
        return replace(self, shifts=shifts, support=supports, names=(*names, name))

    def apply(self, block: Matrix, codes: Array) -> Matrix:
        """Move each row by its batch's shift. `codes` has the rows' batches."""
        shifts = self.shifts.astype(np.result_type(block.dtype, np.float32))
        if not self.logarithmic:
            return dense(block) + shifts[codes]
        if not sp.issparse(block):
            return block * np.exp(shifts[codes])
        factors = np.exp(shifts[np.repeat(codes, np.diff(block.indptr)), block.indices])
        return sp.csr_array((block.data * factors, block.indices, block.indptr), shape=block.shape)

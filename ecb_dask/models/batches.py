"""The shifts that lay batches over one another."""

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

    def apply(self, block: Matrix, codes: Array) -> Matrix:
        shifts = self.shifts.astype(np.result_type(block.dtype, np.float32))
        if not self.logarithmic:
            return dense(block) + shifts[codes]
        if not sp.issparse(block):
            return block * np.exp(shifts[codes])
        factors = np.exp(shifts[np.repeat(codes, np.diff(block.indptr)), block.indices])
        return sp.csr_array((block.data * factors, block.indices, block.indptr), shape=block.shape)

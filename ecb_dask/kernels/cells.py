"""Finds and fills a matrix's missing cells, which are those that are NaN or infinite."""

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix


def missing_cells(X: Matrix) -> tuple[Array, Array]:
    """Return the rows and the columns of the missing cells, sorted by row."""
    values = X.data if sp.issparse(X) else X
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return np.empty(0, np.intp), np.empty(0, np.intp)
    if sp.issparse(X):
        where = np.flatnonzero(~np.isfinite(values))
        return np.searchsorted(X.indptr, where, "right") - 1, X.indices[where]
    rows, columns = np.nonzero(~np.isfinite(X))
    return rows, columns


def filled(X: Matrix, values: Array) -> Matrix:
    """Return a copy of X whose missing cells hold their column's entry of `values`."""
    if sp.issparse(X):
        data = np.where(np.isfinite(X.data), X.data, values[X.indices]).astype(X.dtype)
        return sp.csr_array((data, X.indices, X.indptr), shape=X.shape)
    return np.where(np.isfinite(X), X, values.astype(X.dtype))


def observed_means(X: Matrix) -> Array:
    """Return each column's mean over the cells that are not missing, or 0 if all are."""
    counts = X.shape[0] - np.bincount(missing_cells(X)[1], minlength=X.shape[1])
    return filled(X, np.zeros(X.shape[1])).astype(np.float64).sum(axis=0) / np.maximum(counts, 1)

"""The few operations that differ between dense and sparse rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D NumPy array or a SciPy CSR array

TILE_VALUES = 2**17  # float32 values that stay in a core's L2 cache


def tiles(n_rows: int, width: int, values: int = TILE_VALUES) -> Iterator[slice]:
    """Split the rows into slices so small that a temporary array of `width` columns stays in cache."""
    step = max(values // max(width, 1), 64)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def tile_products(left: Matrix, right: Matrix, values: int) -> Iterator[tuple[slice, Array]]:
    """Yield each tile of rows with its product `left[tile] @ right`.

    Dense products overwrite one buffer, since fresh memory would cost as much time again.
    """
    buffer = None
    for tile in tiles(left.shape[0], right.shape[1], values):
        if buffer is None or sp.issparse(left) or sp.issparse(right):
            buffer = dense(left[tile] @ right)
            yield tile, buffer
        else:
            yield tile, np.matmul(left[tile], right, out=buffer[: tile.stop - tile.start])


def margins(scores: Array) -> Array:
    """Return how far each row's best score is above its second best."""
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return best - second


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    return sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)


def dense(X: Matrix) -> Array:
    """Return X as a NumPy array. Use it on small products and selections, never on the data itself."""
    return X.toarray() if sp.issparse(X) else X


def canonical(X: Matrix) -> Matrix:
    """Return X as a CSR array with sorted indices.

    SciPy sorts any other in place, which would change the rounding of a value that tasks share.
    """
    X = sp.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def squared_norms(X: Matrix) -> Array:
    return np.asarray(X.multiply(X).sum(axis=1)).ravel() if sp.issparse(X) else np.einsum("ij,ij->i", X, X)


def scale_rows(X: Matrix, factors: Array) -> Matrix:
    if sp.issparse(X):
        data = X.data * np.repeat(factors, np.diff(X.indptr)).astype(X.dtype)
        return sp.csr_array((data, X.indices.copy(), X.indptr.copy()), shape=X.shape)
    return X * factors[:, None].astype(X.dtype)


def unit_rows(X: Matrix, extent: float = 1) -> Matrix:
    """Scale the rows to length 1, or part of the way if `extent` is below 1. A row of zeros stays so."""
    lengths = np.sqrt(squared_norms(X)) ** float(extent)
    return scale_rows(X, 1 / np.where(lengths > 0, lengths, 1))


def signed_power(X: Matrix, exponent: float) -> Matrix:
    if sp.issparse(X):
        return sp.csr_array((signed_power(X.data, exponent), X.indices, X.indptr), shape=X.shape)
    return np.copysign(np.abs(X, dtype=np.result_type(X.dtype, np.float32)) ** exponent, X)


def ranks_within(keys: Array) -> Array:
    """Count, for each entry, the earlier entries that have the same key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.intp)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def is_among(values: Array, ordered: Array) -> Array:
    """Do as `np.isin`, which would sort `ordered` again."""
    return np.searchsorted(ordered, values) < np.searchsorted(ordered, values, "right")


def row_sums(X: Matrix) -> Array:
    # A product is several times faster than `sum` along a short last axis.
    return X @ np.ones(X.shape[1], X.dtype)


def stochastic_rows(X: Matrix) -> Matrix:
    """Scale each row to sum to 1. A row of zeros stays so."""
    totals = row_sums(X)
    return scale_rows(X, 1 / np.where(totals > 1e-30, totals, 1))


def weights_matrix(index: Array, weights: Array, n_columns: int) -> Matrix:
    """Return the CSR array with `weights[n, j]` at row n and column `index[n, j]`."""
    n, k = index.shape
    offsets = np.arange(n + 1, dtype=np.int32) * k
    return canonical(sp.csr_array((weights.ravel(), index.ravel().astype(np.int32), offsets), (n, n_columns)))


def append_columns(X: Matrix, *columns: Array) -> Matrix:
    extra = np.column_stack(columns).astype(X.dtype)
    return sp.hstack([X, sp.csr_array(extra)], format="csr") if sp.issparse(X) else np.hstack([X, extra])


def one_hot(codes: Array, n_classes: int) -> Array:
    return (codes[:, None] == np.arange(n_classes)).astype(np.float32)


def row_keys(X: Array) -> Array:
    """Return each row's bytes as one value, which NumPy sorts many times faster than it does rows."""
    return np.ascontiguousarray(X).view(f"V{X.shape[1] * X.itemsize}").ravel()


def distinct_rows(X: Matrix) -> tuple[Array, Array]:
    """Return where each distinct row first occurs, and how often. At least two rows are kept."""
    if sp.issparse(X):
        keys = (X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in pairwise(X.indptr))
    else:
        keys = (row.tobytes() for row in X)
    first: dict[int, int] = {}  # by a 64-bit hash, since the bytes would be a second copy of X
    firsts = [first.setdefault(hash(key), i) for i, key in enumerate(keys)]
    places, counts = np.unique(firsts, return_counts=True)
    if len(places) < 2:
        return np.arange(min(X.shape[0], 2)), np.ones(min(X.shape[0], 2), np.intp)
    return places, counts

"""Statistics of a sample's columns, and its principal components."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, dense, tiles


class Columns(NamedTuple):
    mean: Array
    std: Array
    range: Array
    at_ends: Array  # (2, columns): the shares of rows at the least value and at the greatest
    nonzero: Array  # the share of rows


def describe_columns(X: Matrix) -> Columns:
    """In float64, of a matrix with no missing cell."""
    n, width = X.shape
    if X.dtype.kind != "f":
        X = X.astype(np.float64)
    low, high = (dense(end).ravel() for end in (X.min(axis=0), X.max(axis=0)))
    if sp.issparse(X):
        values, columns = X.data.astype(np.float64), X.indices
        zeros = n - np.bincount(columns, values != 0, width)
        mean = np.bincount(columns, values, width) / n
        squares = np.bincount(columns, (values != 0) * (values - mean[columns]) ** 2, width) + zeros * mean**2
        ends = [
            np.where(e == 0, zeros, np.bincount(columns, values == e[columns], width)) for e in (low, high)
        ]
    else:
        zeros = n - np.count_nonzero(X, axis=0)
        mean = X.mean(axis=0, dtype=np.float64)
        squares = np.zeros(width)
        for tile in tiles(n, width):
            centred = X[tile] - mean
            squares += np.einsum("ij,ij->j", centred, centred)
        ends = [np.count_nonzero(end == X, axis=0) for end in (low, high)]
    spread = high.astype(np.float64) - low
    return Columns(mean, np.sqrt(squares / n) * (spread > 0), spread, np.array(ends) / n, 1 - zeros / n)


def principal_axes(X: Matrix, mean: Array, most: int, rng: np.random.Generator) -> Array:
    """The top axes as columns, by subspace iteration. X is centred implicitly, so it stays sparse."""
    width = X.shape[1]
    basis = np.eye(width, dtype=np.float32) if width <= 2 * most else None
    if basis is None:
        basis = rng.standard_normal((width, most + 14), np.float32)
        for _ in range(4):
            coordinates = X @ basis - mean @ basis
            pulled = X.T @ coordinates - np.outer(mean, coordinates.sum(axis=0))
            basis = scipy.linalg.qr(pulled, mode="economic", check_finite=False)[0]
    coordinates = (X @ basis - mean @ basis).astype(np.float64)
    axes = basis @ np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1][:, :most]
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return np.ascontiguousarray(axes * signs, np.float32)

"""Decision trees as flat arrays.

Node n sends a row to `children[n, 1]` if its cell in `columns[n]` exceeds `thresholds[n]`, and otherwise to
`children[n, 0]`. A child, or a root, below 0 is a leaf that votes for class `~child`.
"""

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, dense, tiles


def vote_shares(
    X: Matrix, roots: Array, columns: Array, thresholds: Array, children: Array, n_classes: int
) -> Array:
    if sp.issparse(X):
        used, columns = np.unique(columns, return_inverse=True)
        X = X[:, used]
    shares = np.empty((X.shape[0], n_classes), np.float32)
    columns, branches = columns.astype(np.intp), children.ravel().astype(np.intp)
    width = max(X.shape[1], 1)
    for tile in tiles(X.shape[0], max(4 * len(roots), width)):
        cells, n = dense(X[tile]).ravel(), tile.stop - tile.start
        starts, nodes = np.repeat(np.arange(n) * width, len(roots)), np.tile(roots.astype(np.intp), n)
        votes = []
        for _ in range(len(columns) + 1):  # no path is longer, unless the arrays are damaged
            done = np.flatnonzero(nodes < 0)
            if len(done):
                votes.append(starts.take(done) // width * n_classes + ~nodes.take(done))
                going = np.flatnonzero(nodes >= 0)
                starts, nodes = starts.take(going), nodes.take(going)
            if not len(nodes):
                break
            nodes = branches.take(
                2 * nodes + (cells.take(starts + columns.take(nodes)) > thresholds.take(nodes))
            )
        shares[tile] = np.bincount(np.concatenate(votes), minlength=n * n_classes).reshape(n, n_classes)
    return shares / np.float32(len(roots))

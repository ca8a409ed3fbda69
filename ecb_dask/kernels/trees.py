"""Decision trees as flat arrays.

Node n sends a row to `children[n, 1]` if its cell in `columns[n]` exceeds `thresholds[n]`, and otherwise to
`children[n, 0]`. A child, or a root, below 0 is a leaf that votes for class `~child`.
"""

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, dense, tiles

STRIDE = 4  # steps between two looks at which rows have arrived


def vote_shares(
    X: Matrix, roots: Array, columns: Array, thresholds: Array, children: Array, n_classes: int
) -> Array:
    """Return the share of the trees that vote for each class, as rows × classes."""
    # Each class's leaves become one more node, which leads to itself, so that a row may walk on past its end.
    leaves = len(columns) + np.arange(n_classes)
    roots, branches = (np.where(to < 0, leaves[0] + ~to, to) for to in (roots, children.ravel()))
    branches = np.r_[branches, leaves.repeat(2)]
    columns, thresholds = np.pad(columns.astype(np.intp), (0, n_classes)), np.pad(thresholds, (0, n_classes))
    if sp.issparse(X):
        used, columns = np.unique(columns, return_inverse=True)
        X = X[:, used]
    shares, width = np.empty((X.shape[0], n_classes), np.float32), X.shape[1]
    # A walk touches few of a wide row's cells, so they need not all fit in cache.
    for tile in tiles(X.shape[0], max(4 * len(roots), width // 16)):
        cells, n = dense(X[tile]).ravel(), tile.stop - tile.start
        starts, nodes = np.repeat(np.arange(n) * width, len(roots)), np.tile(roots, n)
        votes = []
        for _ in range(len(columns)):  # no path is longer, unless the arrays are damaged
            for _ in range(STRIDE):
                above = cells.take(starts + columns.take(nodes)) > thresholds.take(nodes)
                nodes = branches.take(2 * nodes + above)
            done, going = np.flatnonzero(nodes >= leaves[0]), np.flatnonzero(nodes < leaves[0])
            votes.append(starts.take(done) // width * n_classes + nodes.take(done) - leaves[0])
            starts, nodes = starts.take(going), nodes.take(going)
            if not len(nodes):
                break
        shares[tile] = np.bincount(np.concatenate(votes), minlength=n * n_classes).reshape(n, n_classes)
    return shares / np.float32(len(roots))

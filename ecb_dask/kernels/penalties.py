"""What a soft partition Q says of pairs of rows (thesis, eqs. 3.4 to 3.7) and of their classes (eq. 5.4)."""

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, row_sums, squared_norms, stochastic_rows, tiles

KAPPA = 5


def _penalty(products: Array, norms: Array, other_norms: Array, n_clusters: int, kappa: float) -> Array:
    # Memberships sum to 1, so both the correlation and the distance follow from inner products.
    spread = np.sqrt(np.maximum((norms - 1 / n_clusters) * (other_norms - 1 / n_clusters), 1e-12))
    correlation = np.clip((products - 1 / n_clusters) / spread, 0, 1)
    closeness = 1 - np.sqrt(np.clip((norms + other_norms) / 2 - products, 0, 1))
    return np.sin(np.pi / 2 * (correlation * closeness) ** kappa)


def penalties(Q: Array, others: Array, kappa: float = KAPPA) -> Array:
    """Return the penalty γ between every row of `Q` and every row of `others`."""
    return _penalty(Q @ others.T, squared_norms(Q)[:, None], squared_norms(others), Q.shape[1], kappa)


def edge_penalties(graph: Matrix, Q: Array, kappa: float = KAPPA) -> Matrix:
    """Return the penalty γ on each edge of a CSR graph between the rows of `Q`."""
    heads, tails = np.repeat(np.arange(len(Q)), np.diff(graph.indptr)), graph.indices
    products = np.empty(len(heads), Q.dtype)
    for tile in tiles(len(heads), Q.shape[1]):
        products[tile] = np.einsum("ij,ij->i", Q.take(heads[tile], axis=0), Q.take(tails[tile], axis=0))
    norms = squared_norms(Q)
    gamma = _penalty(products, norms[heads], norms[tails], Q.shape[1], kappa)
    return sp.csr_array((gamma, graph.indices, graph.indptr), shape=graph.shape)


def first_labels(
    Q: Array, labelled: Array, targets: Array, kappa: float = KAPPA, folds: Array | None = None
) -> Array:
    """Return each row's first pseudo-label: the γ-weighted mean of the labels in its cluster.

    `labelled` has the labelled rows' memberships. In a cluster with no label, labels count by the membership
    that they share with the row. With `folds`, the rows are the first labels themselves, and each ignores
    those of its own fold.
    """
    means = np.empty((len(Q), targets.shape[1]), np.float32)
    homes = labelled.argmax(axis=1)
    for tile in tiles(len(Q), len(labelled)):
        allowed = True if folds is None else folds[tile, None] != folds
        votes = penalties(Q[tile], labelled, kappa) * (Q[tile].argmax(axis=1)[:, None] == homes) * allowed
        alone = row_sums(votes) < 1e-20
        votes[alone] = ((Q[tile] @ labelled.T) * allowed)[alone]
        means[tile] = stochastic_rows(votes @ targets + 1e-25)
    return means

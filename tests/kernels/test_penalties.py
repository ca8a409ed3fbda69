import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from ecb_dask.kernels.penalties import edge_penalties, first_labels, penalties

Q = np.random.default_rng(0).dirichlet(np.full(4, 0.3), 40)


def test_penalties_follow_the_definition():
    similarity = np.corrcoef(Q).clip(0) * (1 - cdist(Q, Q) / np.sqrt(2))
    np.testing.assert_allclose(penalties(Q, Q), np.sin(np.pi / 2 * similarity**5), atol=1e-6)


def test_penalties_on_edges_are_those_of_their_pairs():
    graph = sp.random_array((40, 40), density=0.2, format="csr", rng=0)
    np.testing.assert_allclose(
        edge_penalties(graph, Q).toarray(), penalties(Q, Q) * (graph > 0).toarray(), atol=1e-6
    )


def test_first_labels_come_from_a_rows_cluster_or_else_from_those_it_shares():
    labelled = np.array([[0.9, 0.1, 0], [0.1, 0.9, 0]])
    rows = np.array([[0.6, 0.4, 0], [0, 0.2, 0.8]])
    np.testing.assert_allclose(first_labels(rows, labelled, np.eye(2)), [[1, 0], [0.1, 0.9]], atol=1e-6)
    np.testing.assert_allclose(
        first_labels(labelled, labelled, np.eye(2), folds=np.arange(2)), 1 - np.eye(2), atol=1e-6
    )

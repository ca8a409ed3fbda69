import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.tree import DecisionTreeClassifier

from ecb_dask.algorithms.views.forest import _flatten
from ecb_dask.kernels.trees import vote_shares


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "leaf_sizes", [(1, 3, 50), (1, 200), (200, 200)], ids=["deep", "one bare leaf", "only bare leaves"]
)
def test_votes_are_those_of_scikit_learn_s_trees(form, leaf_sizes):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.7, (3200, 40)).astype(np.float32), rng.integers(3, size=200)
    trees = [DecisionTreeClassifier(min_samples_leaf=n, random_state=0).fit(X[:200], y) for n in leaf_sizes]
    flat, offset = [], 0
    for tree in trees:
        flat.append(_flatten(tree, tree.tree_.value[:, 0].argmax(axis=1), offset))
        offset += len(flat[-1][1])
    shares = vote_shares(form(X), *map(np.concatenate, zip(*flat, strict=True)), 3)
    np.testing.assert_allclose(shares, np.mean([np.eye(3)[tree.predict(X)] for tree in trees], axis=0), 1e-6)

"""Classes follow thresholds on single columns, as they often do in tables."""

import numpy as np
import scipy.sparse as sp
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.view import Candidates, View
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.draws import generator
from ecb_dask.models.scorers import Trees
from ecb_dask.models.stored import stored

MANY_CLASSES = 100  # beyond, fewer trees are grown, since each one's time is quadratic in the classes
SEEN_SHARE = 0.8  # of the labels, for each tree; the rest are held out of it
TREE_CELLS = 2**17  # labels × the root of the columns; with more labels, each tree sees a smaller share


@stored("forest-view")
class ForestView(View):
    name = "forest"
    supervised = True
    slow = True

    def prior(self, given: LabelledSet) -> float:
        return TUNING.table_prior**given.tabular * given.sufficiency

    def fit(self, given: LabelledSet) -> Candidates:
        """Grow extremely randomised trees (Geurts et al. 2006), each on most of the groups of labels.

        A label's held-out score is the vote of the trees that did not see its group. Squared error on one-hot
        targets is Gini's impurity, and scikit-learn's classifier takes three times as long to check a few
        labels as to grow their tree.
        """
        X, targets = given.inputs.features, given.targets.astype(np.float64)
        n_classes, n_units = targets.shape[1], given.n_units
        judged = _indexed(X[: given.n_judged], "csr")
        rng = generator(given.seed, "forest")
        state = np.random.RandomState(rng.integers(2**32))
        votes = np.zeros((given.n_judged, n_classes), np.float32)
        flat, offset = [], 0
        n_tried = min(int(4 * np.sqrt(X.shape[1])), X.shape[1])  # a random threshold costs no sort
        n_drawn = max(int(n_units * min(TREE_CELLS / np.sqrt(X.shape[1]) / X.shape[0], SEEN_SHARE)), 1)
        for _ in range(-(-TUNING.trees * MANY_CLASSES // max(n_classes, MANY_CLASSES))):
            seen = (rng.permutation(n_units) < n_drawn)[given.units]
            with config_context(skip_parameter_validation=True):
                tree = ExtraTreeRegressor(max_features=n_tried, random_state=state)
                tree.fit(_indexed(X[seen], "csc"), targets[seen], check_input=False)
            winners = tree.tree_.value[:, :, 0].argmax(axis=1)
            unseen = np.flatnonzero(~seen[: given.n_judged])
            votes[unseen, winners[tree.tree_.apply(judged)[unseen]]] += 1
            flat.append(_flatten(tree, winners, offset))
            offset += len(flat[-1][1])
        roots, columns, thresholds, children = (np.concatenate(arrays) for arrays in zip(*flat, strict=True))
        identity = np.eye(n_classes, dtype=np.float32), np.zeros(n_classes, np.float32)
        shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
        return Candidates(Trees(roots, columns, thresholds, children, *identity), shares[:, None], np.ones(1))


def _indexed(X: Matrix, layout: str) -> Matrix:
    """Give a sparse X the sorted 32-bit indices that scikit-learn's trees need."""
    if not sp.issparse(X):
        return X
    X = X.asformat(layout).sorted_indices()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


def _flatten(tree: ExtraTreeRegressor, winners: Array, offset: int) -> tuple[Array, ...]:
    nodes = tree.tree_
    splits = nodes.children_left >= 0
    number = np.where(splits, offset + np.cumsum(splits) - 1, ~winners).astype(np.int32)
    children = np.column_stack([number[nodes.children_left[splits]], number[nodes.children_right[splits]]])
    columns, thresholds = nodes.feature[splits].astype(np.int32), nodes.threshold[splits].astype(np.float32)
    return number[:1], columns, thresholds, children

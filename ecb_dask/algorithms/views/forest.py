"""Classes follow thresholds on single columns, as they often do in tables."""

from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.view import Candidates, View
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.draws import generator
from ecb_dask.models.scorers import Trees
from ecb_dask.models.stored import stored

MANY_CLASSES = 100  # beyond, fewer trees are grown, since each one's time is quadratic in the classes
TREE_CELLS = 2**17  # labels × the columns tried at a split; with more labels, each tree draws its own share


@stored("forest-view")
class ForestView(View):
    name: ClassVar[str] = "forest"
    supervised: ClassVar[bool] = True
    slow: ClassVar[bool] = True

    def prior(self, given: LabelledSet) -> float:
        return TUNING.table_prior**given.tabular * given.sufficiency

    def fit(self, given: LabelledSet) -> Candidates:
        """A random forest whose bootstrap draws whole groups, so that out-of-bag votes are held out.

        Squared error on one-hot targets is Gini's impurity. scikit-learn's classifier takes three times as
        long to check a few labels as to grow their tree.
        """
        X, targets = given.inputs.features, given.targets.astype(np.float64)
        n_classes, n_units = targets.shape[1], given.n_units
        judged, by_column = _indexed(X[: given.n_judged], "csr"), _indexed(X, "csc")
        rng = generator(given.seed, "forest")
        state = np.random.RandomState(rng.integers(2**32))
        votes = np.zeros((given.n_judged, n_classes), np.float32)
        flat, offset = [], 0
        n_drawn = int(np.ceil(n_units * min(TREE_CELLS / np.sqrt(X.shape[1]) / X.shape[0], 1)))
        for _ in range(-(-TUNING.trees * MANY_CLASSES // max(n_classes, MANY_CLASSES))):
            counts = np.bincount(rng.integers(n_units, size=n_drawn), minlength=n_units)[given.units]
            with config_context(skip_parameter_validation=True):
                tree = DecisionTreeRegressor(max_features="sqrt", random_state=state)
                tree.fit(by_column, targets, sample_weight=counts.astype(np.float64), check_input=False)
            winners = tree.tree_.value[:, :, 0].argmax(axis=1)
            unseen = np.flatnonzero(counts[: given.n_judged] == 0)
            votes[unseen, winners[tree.tree_.apply(judged)[unseen]]] += 1
            flat.append(_flatten(tree, winners, offset))
            offset += len(flat[-1][1])
        roots, columns, thresholds, children = (np.concatenate(arrays) for arrays in zip(*flat, strict=True))
        identity = np.eye(n_classes, dtype=np.float32), np.zeros(n_classes, np.float32)
        shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
        return Candidates(Trees(roots, columns, thresholds, children, *identity), shares[:, None], np.ones(1))


def _indexed(X: Matrix, layout: str) -> Matrix:
    """scikit-learn's trees take only sorted 32-bit indices."""
    if not sp.issparse(X):
        return X
    X = X.asformat(layout).sorted_indices()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


def _flatten(tree: DecisionTreeRegressor, winners: Array, offset: int) -> tuple[Array, ...]:
    nodes = tree.tree_
    splits = nodes.children_left >= 0
    number = np.where(splits, offset + np.cumsum(splits) - 1, ~winners).astype(np.int32)
    children = np.column_stack([number[nodes.children_left[splits]], number[nodes.children_right[splits]]])
    return (
        number[:1],
        nodes.feature[splits].astype(np.int32),
        nodes.threshold[splits].astype(np.float32),
        children,
    )

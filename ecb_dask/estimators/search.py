"""`search`: more rows like a few, with no fit."""

from typing import Any

from ecb_dask.algorithms.settings import Settings
from ecb_dask.blocks import Executor
from ecb_dask.estimators.input_checks import aligned
from ecb_dask.estimators.parameters import as_seed, whole
from ecb_dask.io.data.in_python import as_rows
from ecb_dask.io.labels.classes import UNLABELLED, given_labels
from ecb_dask.kernels.arrays import Array
from ecb_dask.review.search import find_like, like_or_not


def search(
    X: Any, y: Any, like: Any, n: int = 20, *, unlabelled: Any = UNLABELLED, random_state: Any = 0
) -> Array:
    """Find the `n` unlabelled rows that are most like those of the class `like`, and return their numbers.

    The best comes first. Label what it finds, the wrong rows too, and search again.

    Parameters
    ----------
    X, y : as for `ECBClassifier.fit`, but y may hold that one class alone
    like : the class to find more of
    n : int
        How many rows to return.
    unlabelled : number, string or list
        What marks a row of `y` as unlabelled, besides None, NaN and "".
    random_state : int
        Fixes the result.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, truth = make_blobs([10, 500, 500], n_features=5, shuffle=False, random_state=0)
    >>> y = ["rare"] * 3 + [None] * 1007
    >>> sorted(search(X, y, like="rare", n=7).tolist())
    [3, 4, 5, 6, 7, 8, 9]
    """
    whole(1).check("n", n)
    rows = as_rows(X)
    labels = like_or_not(*given_labels(aligned(y, X, "y"), rows.n_rows, unlabelled), like)
    settings = Settings(seed=as_seed(random_state))
    return find_like(rows, labels, like, int(n), Executor.choose(rows.in_memory), settings)

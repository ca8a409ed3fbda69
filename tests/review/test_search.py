import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_blobs

from ecb_dask import ECBClassifier, search
from ecb_dask.errors import InputError

X, TRUTH = make_blobs([25, 2500, 2500], n_features=10, cluster_std=2.5, random_state=0)
RARE = np.flatnonzero(TRUTH == 0)
Y = np.where(np.isin(np.arange(len(X)), RARE[:5]), 0, -1)


def test_positives_alone_find_the_rest_of_a_rare_class_whatever_holds_the_rows():
    found = search(X, Y, like=0, n=20)
    assert np.isin(found, RARE[5:]).sum() >= 18
    assert search(da.from_array(X, (700, 10)), Y, like=0, n=20).tolist() == found.tolist()
    assert np.isin(search(sp.csr_array(np.pad(X, ((0, 0), (0, 30)))), Y, like=0), RARE[5:]).sum() >= 18


def test_no_labelled_row_is_offered_even_if_that_leaves_few():
    y = TRUTH[:300].copy()
    y[[7, 11]] = -1
    assert sorted(search(X[:300], y, like=1, n=5)) == [7, 11]


def test_a_fitted_model_searches_its_own_rows_and_new_ones():
    y = np.where(np.arange(len(X)) < 30, TRUTH, Y)
    model = ECBClassifier(n_landmarks=50, n_estimators=1, random_state=0).fit(X, y)
    assert model.suggest(X, 20, like=0).tolist() == search(X, y, like=0).tolist()
    assert (TRUTH[100:][model.suggest(X[100:], 10, like=0)] == 0).mean() >= 0.8


def test_a_class_that_has_no_label_is_refused():
    with pytest.raises(InputError, match="like is 'x', but the classes are 0"):
        search(X, Y, like="x")

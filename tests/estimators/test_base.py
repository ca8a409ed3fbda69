import pickle
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from dask.callbacks import Callback
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold, cross_validate

from ecb_dask import ECBClassifier
from ecb_dask.errors import InputError, InputWarning

X, CODES = make_blobs(200, centers=[[0, 0, 0], [12, 12, 12]], random_state=0)
TRUTH = np.array(["cat", "dog"], object)[CODES]
Y = np.where(np.arange(200) < 16, TRUTH, None)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def ecb(**parameters):
    return ECBClassifier(**{"n_estimators": 2, "random_state": 0, **parameters})


@pytest.fixture(scope="module")
def model():
    return ecb().fit(X, Y)


def test_data_in_memory_gives_numpy_arrays_of_the_users_classes(model):
    for result in model.transduction_, model.label_distributions_, model.predict(X), model.novelty(X):
        assert type(result) is np.ndarray
    assert_array_equal(model.transduction_, TRUTH)
    assert_array_equal(model.classes_[model.label_distributions_.argmax(axis=1)], TRUTH)


def test_the_model_repeats_the_graph_s_answers_where_the_classes_are_apart(model):
    assert_array_equal(model.predict(X)[16:], model.transduction_[16:])
    np.testing.assert_allclose(model.predict_proba(X)[16:], model.label_distributions_[16:], atol=0.01)


def test_awkward_chunks_give_lazy_results_equal_to_those_in_memory(model):
    chunked = da.from_array(X, ((70, 0, 1, 129), (1, 2)))
    unknown = chunked.map_blocks(np.copy, chunks=((np.nan,) * 4, (1, 2)))
    lazy = ecb().fit(unknown, da.from_array(Y, 33))
    computed = []
    with Callback(start=computed.append):
        results = lazy.transduction_, lazy.label_distributions_, lazy.predict(chunked), lazy.novelty(chunked)
    assert not computed
    assert all(isinstance(result, da.Array) for result in results)
    expected = model.transduction_, model.label_distributions_, model.predict(X), model.novelty(X)
    for found, wanted in zip(dask.compute(*results), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)


def test_zarr_data_and_labels_on_a_cluster_give_the_result_in_memory(model, client, tmp_path):
    data = zarr.create_array(tmp_path / "X", data=X, chunks=(7, 3), shards=(63, 3))
    y = zarr.create_array(tmp_path / "y", data=np.where(np.arange(200) < 16, CODES, -1), chunks=(50,))
    lazy = ecb().fit(data, y)
    assert_array_equal(lazy.label_distributions_.compute(), model.label_distributions_)
    assert lazy.score(data, da.from_array(CODES == 1, 64)) == 1


def test_a_fit_reads_the_data_at_most_five_times_with_its_results():
    reads = []
    counted = da.from_array(X).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    lazy = ecb().fit(counted, Y)
    before = len(reads)
    dask.compute(lazy.transduction_, lazy.label_distributions_)
    assert 0 < before == len(reads) < 5  # The graph has answered every row.


def test_only_labelled_rows_are_scored(model):
    y = np.full(200, -1, object)
    y[[3, 50, 51, 199]] = TRUTH[3], TRUTH[50], "bird", TRUTH[199]
    assert model.score(X, y) == 0.75
    assert model.score(X, y, sample_weight=np.where(np.arange(200) == 51, 3, 1)) == 0.5
    with pytest.raises(InputError, match="no label to score"):
        model.score(X, [None] * 200)


def test_cross_validation_scores_labelled_rows_and_trains_on_all():
    y = np.where(np.arange(200) < 16, CODES, -1)
    result = cross_validate(ecb(), X, y, cv=StratifiedKFold(2), return_estimator=True)
    assert result["test_score"].tolist() == [1, 1]
    assert [len(own.transduction_) for own in result["estimator"]] == [100, 100]


def test_columns_are_matched_by_name(model):
    named = ecb().fit(dd.from_pandas(FRAME, 3), Y)
    assert (named.feature_names_in_.tolist(), named.n_features_in_) == (["a", "b", "c"], 3)
    assert_array_equal(named.predict_proba(FRAME[["c", "a", "b"]].assign(note="x")), model.predict_proba(X))
    with pytest.raises(InputError, match="lacks 2 of the 3"):
        named.predict(FRAME[["b"]].assign(d=0, e=0))
    with pytest.warns(InputWarning, match="taken in the fitted order"):
        named.predict(X)
    assert not hasattr(model, "feature_names_in_")


def test_data_in_another_scale_gets_a_warning(model):
    with pytest.warns(InputWarning, match="Most rows are novel"):
        model.predict(X * 100 + 50)
    with warnings.catch_warnings():
        warnings.simplefilter("error", InputWarning)
        model.predict(X + 0.01)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_cell_is_named_or_imputed(value):
    holed = FRAME.copy()
    holed.iloc[[40, 90], 1] = value
    with pytest.raises(InputError, match=r"[Rr]ow 40\b.*\bb\b.*missing"):
        ecb(missing="error" if np.isnan(value) else "auto").fit(holed, Y)
    assert_array_equal(ecb(missing="impute").fit(holed, Y).transduction_, TRUTH)


@pytest.mark.parametrize(
    ("truth", "marker", "hold"),
    [
        (CODES.astype(np.uint8), 255, np.asarray),
        (TRUTH, -1, da.from_array),
        (TRUTH.astype(str), "not known", da.from_array),
    ],
)
def test_a_skipped_row_gets_the_marker_back(truth, marker, hold):
    holed = X.copy()
    holed[40, 1] = np.nan
    y = np.where(np.arange(200) < 16, truth, marker)
    skipping = ecb(missing="skip", unlabelled=marker).fit(hold(holed), y)
    found = np.asarray(skipping.transduction_)
    assert found.tolist() == [*truth[:40], marker, *truth[41:]]
    assert found.dtype == skipping.transduction_.dtype
    assert np.isnan(np.asarray(skipping.label_distributions_)).all(axis=1).nonzero()[0].tolist() == [40]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", -1),
        ("n_estimators", 2.5),
        ("n_neighbors", True),
        ("learning_rate", 0),
        ("learning_rate", np.nan),
        ("structure", "LSC"),
        ("missing", ["skip"]),
        ("n_jobs", 0),
        ("random_state", -1),
        ("unlabelled", [[1]]),
    ],
)
def test_a_bad_parameter_is_refused_before_the_data_is_looked_at(name, value):
    with pytest.raises(InputError, match=f"{name} is .*, but must be"):
        ecb(**{name: value}).fit(None, None)


@pytest.mark.parametrize("make", [int, np.random.RandomState, np.random.default_rng])
def test_each_kind_of_random_state_fixes_the_seed(make):
    seeds = [ecb(random_state=make(number))._seed() for number in (1, 1, 2)]
    assert seeds[0] == seeds[1] != seeds[2]


def test_a_pickle_keeps_the_results(model):
    assert_array_equal(pickle.loads(pickle.dumps(model)).transduction_, model.transduction_)


def test_results_need_a_fit():
    with pytest.raises(NotFittedError):
        _ = ecb().transduction_

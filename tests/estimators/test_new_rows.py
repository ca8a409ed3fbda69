import warnings

import anndata
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from ecb_dask import ECBClassifier, load, save
from ecb_dask.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error:(These|Most) rows:ecb_dask.errors.InputWarning")

SMALL = {"random_state": 0, "n_landmarks": 100, "n_estimators": 2, "n_jobs": 1}
COLUMNS = list("abcdefgh")


def rows(n, seed, classes=(0, 1, 2)):
    """Class 3 is in no fit. It lies beside class 0, and differs from it in column d."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(classes, n)
    centres = np.vstack([7 * np.eye(8)[:3], [7, 0, 0, 6.5, 0, 0, 0, 0]])
    return pd.DataFrame(centres[truth] + rng.normal(size=(n, 8)), columns=COLUMNS), truth


def few(truth):
    return np.where(np.arange(len(truth)) < 40, truth, -1)


X, TRUTH = rows(900, 0)
DAY_2, TRUTH_2 = rows(600, 1, (0, 1, 2, 0, 1, 2, 3))
SHIFTS = 6 * np.array(
    [[0] * 8, [-1, 1, 0, 0, 0, 0, 0, 0], [0, -1, 1, 0, 0, 0, 0, 0], [1, 0, -1, 0, 1, 0, 0, 0]]
)
DONOR = np.arange(900) % 3
DONORS = np.array(list("PQR"))[DONOR]


@pytest.fixture(scope="module")
def model():
    return ECBClassifier(**SMALL).fit(X, few(TRUTH))


@pytest.fixture(scope="module")
def saved_with_batches(tmp_path_factory):
    path = tmp_path_factory.mktemp("batches") / "model"
    save(ECBClassifier(**SMALL).fit(X + SHIFTS[DONOR], few(TRUTH), batch=DONORS), path)
    return path


def test_an_unseen_class_is_novel_and_unsure_and_keeps_its_likeliest_class(model):
    with pytest.warns(InputWarning, match=r"differ from the fitted ones.*novel.*moved most are 'd'"):
        proba = model.predict_proba(DAY_2)
    novelty, unseen = model.novelty(DAY_2), TRUTH_2 == 3
    assert np.mean(novelty[unseen] > 0.5) > 0.9
    assert np.mean(novelty[~unseen] > 0.5) < 0.08
    assert np.median(proba[unseen].max(axis=1)) < 0.6
    assert np.mean(proba[~unseen].max(axis=1) > 0.9) > 0.93
    np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-5)
    assert_array_equal(proba.argmax(axis=1), model.model_.predict(DAY_2.to_numpy()).proba.argmax(axis=1))


@pytest.mark.parametrize("n_rows", [1, 9, 60, 4000])
def test_usual_rows_get_no_warning(model, n_rows):
    for seed in range(2, 7):
        new, truth = rows(n_rows, seed)
        assert np.mean(model.predict(new) == truth) > 0.98


def test_few_fitted_rows_of_many_columns_do_not_make_every_new_row_novel():
    rng = np.random.default_rng(0)
    truth = np.arange(700) % 2
    wide = rng.normal(size=(700, 400)) + truth[:, None]
    fitted = ECBClassifier(**SMALL).fit(wide[:300], few(truth[:300]))
    assert (
        np.mean(
            fitted.model_.novelty.usual.novelty(fitted.model_.space.scaling.features(wide[300:])[0]) > 0.5
        )
        < 0.08
    )
    assert np.mean(fitted.predict(wide[300:]) == truth[300:]) > 0.99


def test_a_class_that_has_grown_is_drift_too(model):
    with pytest.warns(InputWarning, match="more common"):
        model.predict(rows(500, 2, (0, 0, 0, 0, 1, 2))[0])


def test_lazy_answers_warn_when_they_are_computed(model):
    lazy = model.predict(dd.from_pandas(DAY_2, 3))
    with pytest.warns(InputWarning, match="differ from the fitted ones"):
        lazy.compute(scheduler="threads")


def test_a_fitted_row_is_not_unlike_the_fitted_rows(model):
    own = model.model_.predict(X.to_numpy())
    np.testing.assert_allclose(model.novelty(X[100:300]), own.novelty[100:300], atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X), own.proba, atol=1e-4)
    cells = model.model_.space.scaling.features(X.to_numpy())[0]
    assert model.model_.novelty.usual.has(sp.csr_array(cells)).all()
    assert not model.model_.novelty.usual.has(cells.round()).any()


def test_suggestions_and_audits_take_new_rows_even_as_many_as_were_fitted(model):
    new, truth = rows(len(X), 3, (0, 1, 2, 0, 1, 2, 3))
    assert 3 in truth[model.suggest(new, 3)]
    audit = model.audit(new, 900)
    assert len(audit) == 900  # No row of these has a label, whatever its number.
    found = model.evaluate(new, audit.assign(label=truth[audit["row"]]))
    assert found["audit"]["error"]["estimate"] == pytest.approx(np.mean(truth == 3), abs=0.005)
    assert model.audit(X, 900)["row"].min() == 40


def test_lazy_answers_have_a_dask_frame_s_partitions():
    frame = dd.from_pandas(X, chunksize=400)
    fitted = ECBClassifier(**SMALL).fit(frame, few(TRUTH))
    for found in (fitted.transduction_, fitted.predict(frame)):
        assert np.mean(frame.assign(found=found).compute()["found"] == TRUTH) > 0.99
    assert fitted.novelty(frame).chunks == ((400, 400, 100),)


def test_a_known_batch_keeps_its_shift_whatever_shares_the_call(saved_with_batches):
    fitted, (new, truth) = load(saved_with_batches), rows(300, 4)
    new, donors = new + SHIFTS[DONOR[:300]], DONORS[:300]
    whole = fitted.predict_proba(new, batch=donors)
    assert np.mean(whole.argmax(axis=1) == truth) > 0.98
    np.testing.assert_allclose(fitted.predict_proba(new[1:2], batch="Q"), whole[1:2], atol=1e-4)
    lazy = fitted.predict_proba(dd.from_pandas(new, 2), batch=da.from_array(donors, 70))
    assert_array_equal(lazy.compute(), whole)
    assert fitted.score(new, truth, batch=donors) > 0.98


@pytest.mark.parametrize("part", [slice(None), slice(1, 60, 3)])
def test_rows_whose_answers_depend_on_their_batch_need_one(saved_with_batches, part):
    with pytest.raises(InputError, match="give each row's batch"):
        load(saved_with_batches).predict((X + SHIFTS[DONOR])[part])


def test_a_new_batch_is_matched_once(saved_with_batches, tmp_path):
    fitted, (new, truth) = load(saved_with_batches), rows(400, 5)
    new += SHIFTS[3]
    with pytest.raises(InputError, match="'S' is new, and 30 of its rows are too few"):
        fitted.predict(new[:30], batch="S")
    whole = fitted.predict(new, batch="S")
    assert np.mean(whole == truth) > 0.98
    save(fitted, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(new[:30], batch="S"), whole[:30])


def test_a_few_rows_of_a_far_batch_are_refused_though_the_fitted_batches_were_alike():
    fitted = ECBClassifier(**SMALL).fit(X, few(TRUTH), batch=DONORS)
    new, truth = rows(30, 6)
    assert np.mean(fitted.predict(new, batch="S") == truth) > 0.95
    with pytest.raises(InputError, match="too few to match"):
        fitted.predict(new + SHIFTS[3], batch="T")


def test_a_model_without_batches_takes_none(model):
    with pytest.raises(InputError, match="fitted with no batches"):
        model.predict(X, batch=DONORS)


def test_genes_are_found_through_a_column_of_var(model, tmp_path):
    var = pd.DataFrame({"kind": "gene", "symbol": COLUMNS[::-1]}, [f"ENSG{i}" for i in range(8)])
    cells = anndata.AnnData(X.to_numpy()[:, ::-1], var=var)
    assert_array_equal(model.predict_proba(cells), model.predict_proba(X))
    del cells.var["symbol"]
    with pytest.raises(InputError, match="lacks 8 of the 8"):
        model.predict(cells)


@pytest.mark.parametrize("kept", ["abc", "defgh"])
def test_too_much_is_never_filled_in(kept):
    """Most of the columns are absent; or the three that hold most of the variance."""
    fitted = ECBClassifier(**SMALL, missing="impute", metric="euclidean").fit(X, few(TRUTH))
    with warnings.catch_warnings(action="error"), pytest.raises(InputError, match="too much to fill in"):
        fitted.predict(X[list(kept)])


@pytest.mark.slow
def test_a_worker_s_warning_reaches_the_client(model, client):
    with pytest.warns(InputWarning, match="differ from the fitted ones"):
        model.predict(dd.from_pandas(DAY_2, 3)).compute()


def test_a_column_that_has_become_empty_is_named_but_gaps_as_in_the_fit_are_not(model):
    new = rows(40, 5)[0]
    with pytest.warns(InputWarning, match="lack far more cells than the fitted ones, in 'a',"):
        model.predict(new.assign(a=np.nan))

    def with_gaps(table):
        return table.assign(a=table.a.mask(np.arange(len(table)) % 3 == 0))

    with pytest.warns(InputWarning, match="Missing cells"):
        used_to_gaps = ECBClassifier(**SMALL).fit(with_gaps(X), few(TRUTH))
    assert len(used_to_gaps.predict(with_gaps(rows(300, 6)[0]))) == 300  # A warning would be an error.

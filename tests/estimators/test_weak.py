"""Fits with imperfect sources and with class names."""

import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from sklearn.datasets import make_blobs

import ecb_dask
from ecb_dask import ECBClassifier
from ecb_dask.errors import InputError, InputWarning

N, NAMES = 1200, np.array(["ash", "beech", "cedar", "elm"], object)
CENTRES = 2.2 * np.eye(4, 8)
X, TRUTH = make_blobs(N, centers=CENTRES, random_state=0)  # no model of X gets under about 14% wrong
Y, NONE = np.where(np.arange(N) < 60, TRUTH, -1), np.full(N, -1)


def noisy(wrong, seed=1, silent=0.0):
    rng = np.random.default_rng(seed)
    said = np.where(rng.random(N) < wrong, (TRUTH + rng.integers(1, 4, N)) % 4, TRUTH)
    return np.where(rng.random(N) < silent, -1, said)


def fit(y, data=X, parameters=None, **given):
    small = {"n_landmarks": 40, "n_estimators": 2, "n_centers": 30, "random_state": 0}
    return ECBClassifier(**small, **parameters or {}).fit(data, y, **given)


def error(answers):
    return np.mean(np.asarray(answers)[60:] != TRUTH[60:])


SOURCES = pd.DataFrame({"careful": noisy(0.1, 1, 0.3), "sloppy": noisy(0.4, 2), "junk": noisy(0.75, 3)})


@pytest.fixture(scope="module")
def alone():
    return fit(Y)


@pytest.fixture(scope="module")
def model():
    return fit(Y, weak=SOURCES)


def test_sources_and_features_together_beat_either(model, alone):
    assert error(model.transduction_) < 0.08 < 0.14 < error(alone.transduction_)
    low, high = model.error_interval_
    assert low <= error(model.transduction_) <= high < 0.2
    assert (model.transduction_[:60] == TRUTH[:60]).all()


def test_a_source_that_knows_more_than_the_features_is_kept():
    assert error(fit(Y, weak=noisy(0.02)).transduction_) < 0.03


def test_a_rows_own_vote_counts_once_even_where_the_student_could_learn_it_by_heart():
    data, truth = make_blobs(150, n_features=300, centers=3, cluster_std=15, random_state=0)
    said = np.where(np.arange(150) % 4 == 3, (truth + 1 + np.arange(150) // 4 % 2) % 3, truth)
    with pytest.warns(InputWarning, match="error is unknown"):
        assert np.mean(fit(None, data, weak=said).transduction_ != truth) < 0.12


def test_junk_costs_nothing(alone):
    assert error(fit(Y, weak=SOURCES["junk"]).transduction_) < error(alone.transduction_) + 0.01


def test_each_sources_quality_is_estimated(model, alone):
    quality = model.source_quality_
    assert quality["source"].tolist() == ["careful", "sloppy", "junk"]
    assert quality["coverage"].tolist() == (SOURCES >= 0).mean().tolist()
    np.testing.assert_allclose(quality["estimated_accuracy"], [0.9, 0.6, 0.25], atol=0.06)
    assert alone.source_quality_.empty


def test_wrong_labels_are_ranked_first(model):
    issues = model.label_issues_
    assert issues.columns.tolist() == ["row", "source", "given", "suggested", "score"]
    assert issues["score"].is_monotonic_decreasing
    assert (issues["given"] != issues["suggested"]).all()
    sloppy = issues[issues["source"] == "sloppy"]
    assert (sloppy["given"].to_numpy() == SOURCES["sloppy"][sloppy["row"]]).all()
    first = sloppy.head(np.sum(SOURCES["sloppy"] != TRUTH))
    assert np.mean(first["given"] != TRUTH[first["row"]]) > 0.9
    assert np.mean(first["suggested"] == TRUTH[first["row"]]) > 0.85


def test_a_wrong_trusted_label_is_an_issue_with_or_without_sources():
    row = int(X[:60, 0].argmax())
    y = np.where(np.arange(N) == row, 3, Y)
    for fitted in (fit(y), fit(y, weak=SOURCES)):
        issues = fitted.label_issues_.query("source == 'trusted'").head(2).set_index("row")
        assert issues.loc[row, ["given", "suggested"]].tolist() == [3, 0]
        assert fitted.transduction_[row] == 3


def test_with_no_trusted_label_the_error_is_unknown():
    with pytest.warns(InputWarning, match="error is unknown"):
        fitted = fit(None, weak=SOURCES)
    assert error(fitted.transduction_) < 0.08
    assert np.isnan(fitted.estimated_error_)
    assert fitted.error_interval_ == (0, 1)
    assert len(fitted.labels_.rows) == 0
    quality = fitted.source_quality_
    assert quality["estimated_accuracy"].isna().all()
    assert quality["agreement"].is_monotonic_decreasing
    assert "unknown" in fitted._repr_html_()
    assert len(set(fitted.suggest(X, 5))) == 5
    assert len(fitted.audit(X, 50)) == 50


def test_a_legend_of_its_own_is_mapped_by_the_trusted_labels():
    finer = 2 * noisy(0.03) + (X[:, 7] > 0)
    weak = {"codes": 311 + finer, "shifted": (noisy(0.1, 4) + 1) % 4}
    fitted = fit(Y, weak=weak)
    assert fitted.classes_.tolist() == [0, 1, 2, 3]
    assert error(fitted.transduction_) < 0.04
    np.testing.assert_allclose(fitted.source_quality_["estimated_accuracy"], [0.97, 0.9], atol=0.07)


def test_a_class_with_no_trusted_label_comes_from_the_source():
    y = np.where((Y >= 0) & (Y < 3), NAMES[Y], None)
    fitted = fit(y, weak=pd.Series(NAMES[noisy(0.1)]).str.upper().replace("ELM", "elm"))
    assert fitted.classes_.tolist() == NAMES.tolist()
    assert np.mean(fitted.transduction_[TRUTH == 3] == "elm") > 0.85


def test_unknown_and_stray_answers_are_no_classes():
    said = NAMES[noisy(0.1)]
    said[100:200], said[200:202] = "Unknown", "As a model, I cannot tell"
    assert fit(np.where(Y >= 0, NAMES[Y], None), weak=said).classes_.tolist() == NAMES.tolist()
    with pytest.raises(InputError, match="no class in common"):
        fit(None, weak={"names": said, "codes": TRUTH})


@pytest.mark.parametrize("y", [None, np.where(Y >= 0, NAMES[Y], None)], ids=["alone", "with trusted"])
@pytest.mark.filterwarnings("ignore:The error is unknown", "ignore:The weak labels say .* too seldom")
def test_a_source_s_spellings_of_one_class_are_one_class(y):
    names = np.array(["ash_tree", "beech_tree", "1_1", "11"], object)
    said, y = names[noisy(0.1)], y if y is None else np.where(Y >= 0, names[Y], None)
    said[::3] = [{"ash_tree": "Ash Tree", "beech_tree": '"beech-tree".'}.get(own, own) for own in said[::3]]
    said[200:204] = [f"Perhaps number {i}" for i in range(4)]
    fitted = fit(y, weak=said)
    assert fitted.classes_.tolist() == sorted(names)
    assert np.mean(fitted.transduction_ != names[TRUTH]) < 0.1


def test_a_synonym_of_a_trusted_class_is_no_class():
    said = NAMES[noisy(0.05)]
    said[(said == "ash") & (np.arange(N) % 2 == 0)] = "fraxinus"
    fitted = fit(np.where(Y >= 0, NAMES[Y], None), weak=said)
    assert fitted.classes_.tolist() == NAMES.tolist()
    assert fitted.source_quality_["estimated_accuracy"][0] == pytest.approx(0.95, abs=0.05)


@pytest.mark.filterwarnings("ignore:The error is unknown")
def test_words_that_class_names_do_not_explain_are_warned_of():
    with pytest.warns(InputWarning, match="'code' says 10, 11, 12, 13, which is no class"):
        fit(None, weak={"code": TRUTH + 10}, prototypes=dict(zip(NAMES, CENTRES, strict=True)))


@pytest.mark.filterwarnings("ignore:The error is unknown", "ignore:The source")
def test_class_names_tell_what_a_source_s_other_words_mean():
    prototypes = dict(zip(NAMES, CENTRES, strict=True))
    said = np.array(["ash", "beech", "conifer", "wych"], object)[noisy(0.1)]
    alone, both = (fit(None, weak=weak, prototypes=prototypes) for weak in (None, said))
    assert np.mean(both.transduction_ != NAMES[TRUTH]) < 0.7 * np.mean(alone.transduction_ != NAMES[TRUTH])


def test_a_group_over_a_source_s_mistakes_counts_as_one_label():
    said, y, groups = noisy(0.05), Y.copy(), np.arange(N)
    patch = np.flatnonzero((TRUTH == 0) & (Y < 0))[:80]
    said[patch], y[patch], groups[patch] = 1, 0, patch[0]
    fitted = fit(y, weak=said, groups=groups)
    assert np.mean((fitted.transduction_ != TRUTH)[y < 0]) < 0.06
    assert fitted.source_quality_["estimated_accuracy"][0] == pytest.approx(0.95, abs=0.07)
    assert fitted.error_interval_[1] < 0.25


@pytest.mark.parametrize("names", [np.arange(4), NAMES], ids=["numbers", "names"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.filterwarnings("ignore")
def test_corrections_alone_do_not_turn_a_good_source_round(names, n_classes):
    data, truth = X[n_classes > TRUTH], TRUTH[n_classes > TRUTH]
    wrong = np.arange(len(truth)) % 20 == 0
    said = names[(truth + wrong) % n_classes]
    fitted = fit(np.where(wrong, names[truth], None), data, weak=said)
    assert np.mean(fitted.transduction_ != names[truth]) < 0.05
    assert fitted.source_quality_["estimated_accuracy"][0] > 0.8


def test_checked_issues_do_not_count_against_their_source():
    said, y = noisy(0.1), Y.copy()
    doubted = fit(Y, weak=said).label_issues_["row"][:60]
    y[doubted] = TRUTH[doubted]
    fitted = fit(y, weak=said)
    assert fitted.source_quality_["estimated_accuracy"][0] == pytest.approx(0.9, abs=0.07)
    assert np.mean((fitted.transduction_ != TRUTH)[y < 0]) < 0.06


def test_corrections_of_two_classes_keep_the_source_s_other_classes():
    said, wrong = NAMES[TRUTH], np.flatnonzero(TRUTH < 2)[:12]
    said[wrong] = NAMES[1 - TRUTH[wrong]]
    fitted = fit(np.where(np.isin(np.arange(N), wrong), NAMES[TRUTH], None), weak=said)
    assert np.mean(fitted.transduction_ != NAMES[TRUTH]) < 0.03


def test_a_source_whose_codes_have_changed_is_warned_of(model):
    with warnings.catch_warnings(action="error"):
        model.predict(X, weak=SOURCES)
    with pytest.warns(InputWarning, match="of 'careful' contradict the features"):
        model.predict(X, weak=SOURCES.assign(careful=(noisy(0.1) + 1) % 4))


def test_probabilities_say_more_than_their_best_class():
    seen = 2.2 * np.eye(4)[TRUTH] + np.random.default_rng(5).normal(size=(N, 4))
    proba = np.exp(2.2 * seen) / np.exp(2.2 * seen).sum(axis=1, keepdims=True)
    proba[-50:] = np.nan
    soft, hard = fit(Y, weak=proba), fit(Y, weak=np.r_[seen[:-50].argmax(axis=1), NONE[:50]])
    assert error(soft.transduction_) < error(hard.transduction_) - 0.01
    assert soft.source_quality_["coverage"].tolist() == [1 - 50 / N]
    by_name = pd.DataFrame(proba, columns=list("0123"))[list("2301")]
    np.testing.assert_allclose(
        soft.predict_proba(X, weak=by_name), soft.predict_proba(X, weak=proba), atol=1e-5
    )


def test_new_rows_come_with_or_without_the_sources_and_a_saved_model_agrees(model, alone, tmp_path):
    ecb_dask.save(model, tmp_path / "model")
    loaded = ecb_dask.load(tmp_path / "model")
    with_sources = loaded.predict(X, weak=SOURCES[["junk", "careful", "sloppy"]])
    assert (with_sources == model.predict(X, weak=SOURCES.to_numpy())).all()
    assert np.mean(with_sources[60:] == model.transduction_[60:]) > 0.97
    assert error(with_sources) < error(loaded.predict(X, weak=SOURCES["careful"])) < error(loaded.predict(X))
    assert error(loaded.predict(X)) < error(alone.predict(X))
    assert (loaded.predict(X, weak={"junk": NONE}) == loaded.predict(X)).all()
    pd.testing.assert_frame_equal(loaded.source_quality_, model.source_quality_)
    with pytest.raises(AttributeError, match="as long as the data"):
        loaded.label_issues_  # noqa: B018


def test_sources_of_new_rows_must_be_the_fitted_ones(model, alone):
    with pytest.raises(InputError, match="fitted with 'careful', 'sloppy', 'junk'"):
        model.predict(X, weak=SOURCES.to_numpy()[:, :2])
    with pytest.raises(InputError, match="fitted without weak labels"):
        alone.predict(X, weak=SOURCES)
    with pytest.warns(InputWarning, match="never said '7'"):
        model.predict(X, weak={"junk": NONE + 8})


def test_lazy_sources_on_a_cluster_give_the_same_result(model, client):
    fitted = fit(Y, da.from_array(X, (500, 8)), weak=dd.from_pandas(SOURCES, npartitions=7))
    assert isinstance(fitted.transduction_, da.Array)
    np.testing.assert_allclose(fitted.label_distributions_, model.label_distributions_, atol=1e-4)
    assert len(fitted.label_issues_) == len(model.label_issues_)


def test_sparse_rows_and_class_weights(model):
    fitted = fit(Y, sp.csr_array(np.pad(X, ((0, 0), (0, 30)))), {"class_weight": {0: 50}}, weak=SOURCES)
    assert error(fitted.transduction_) < 0.2
    assert np.sum(fitted.transduction_ == 0) > np.sum(model.transduction_ == 0) + 30


def test_an_old_map_is_corrected_and_may_lie_the_other_way_up():
    rng, truth = (
        np.random.default_rng(0),
        np.add.outer(np.arange(40) >= 17, np.arange(40) >= 23 * 1.0, dtype=int),
    )
    coords = {"y": np.arange(40.0), "x": np.arange(40.0)}
    cube = xr.DataArray(4 * np.eye(3)[truth] + rng.normal(size=(40, 40, 3)), coords, ("y", "x", "band"))
    old = xr.DataArray(np.roll(truth, 3, axis=0), coords, ("y", "x"))
    y = np.where(rng.random(truth.shape) < 0.04, truth, -1)
    fitted = fit(y, cube, weak=old[::-1])
    assert np.mean(fitted.transduction_ != truth.ravel()) < 0.01
    assert fitted.source_quality_["estimated_accuracy"][0] == pytest.approx(
        np.mean(old.data == truth), abs=0.03
    )
    assert np.mean(fitted.predict(cube, weak=old.to_numpy()) != truth.ravel()) < 0.01
    with pytest.warns(InputWarning, match="error is unknown"):
        assert np.mean(fit(None, cube, weak=old).transduction_ != truth.ravel()) < np.mean(old.data != truth)


def test_class_names_alone_label_classes_of_unlike_size():
    data, truth = make_blobs([900, 200, 60, 40], centers=3 * CENTRES, random_state=0)
    vectors = 3 * CENTRES + np.random.default_rng(0).normal(size=CENTRES.shape)
    prototypes = dict(zip(NAMES, vectors, strict=True))
    with pytest.warns(InputWarning, match="error is unknown"):
        fitted = fit(None, data, prototypes=prototypes)
    assert np.mean(fitted.transduction_ != NAMES[truth]) < 0.01

    y = np.where((np.arange(N) < 40) & (truth < 3), NAMES[truth], "")
    fitted = fit(y, data, prototypes={"elm": vectors[3]})
    assert np.mean(fitted.transduction_ != NAMES[truth]) < 0.01
    assert np.median(fitted.predict_proba(data + 0.01)[truth == 3, 3]) > 0.5
    assert (truth[fitted.suggest(data, 10, like="elm")] == 3).all()

    del prototypes["ash"]
    with pytest.warns(InputWarning, match="error is unknown"):
        fitted = fit(np.where(y == "ash", y, ""), data, prototypes=prototypes)
    assert np.mean(fitted.transduction_ != NAMES[truth]) < 0.01


def test_suggestions_go_where_the_source_and_the_features_disagree():
    data, said = X + 4 * CENTRES[TRUTH], noisy(0.1)
    asked = fit(Y, data, weak=said).suggest(data, 20)
    assert np.mean(said[asked] != TRUTH[asked]) >= 0.5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"weak": TRUTH[:-1]}, "1,199 rows, but the data has 1,200"),
        ({"weak": X[:, :4]}, "do not all sum to 1"),
        ({"weak": X[:, 0]}, "do not all sum to 1"),
        ({"weak": SOURCES.sample(frac=1, random_state=0)}, "index in another order"),
        ({"weak": [SOURCES["junk"], SOURCES["junk"]]}, "Two sources are called 'junk'"),
        ({"prototypes": {0: np.ones(3)}}, "not 8 finite numbers"),
        ({"prototypes": CENTRES}, "must be a dict"),
    ],
)
def test_bad_input_is_refused_with_its_cause(given, message):
    with pytest.raises(InputError, match=message):
        fit(Y, pd.DataFrame(X), **given)


def test_sources_that_say_nothing(alone):
    with pytest.warns(InputWarning, match="say nothing"):
        assert (fit(Y, weak=NONE).transduction_ == alone.transduction_).all()
    with pytest.raises(InputError, match="Neither y nor weak"):
        fit(NONE, weak=NONE)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:The error is unknown")
def test_class_names_label_a_handful_of_rows(seed):
    data, truth = make_blobs(6, centers=20 * np.eye(2, 8), random_state=seed)
    fitted = ECBClassifier(random_state=seed).fit(data, None, prototypes=dict(enumerate(20 * np.eye(2, 8))))
    assert fitted.transduction_.tolist() == truth.tolist()

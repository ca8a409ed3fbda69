import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn.datasets import make_blobs

from ecb_dask import ECBClassifier
from ecb_dask.blocks import Executor, Rows, Source
from ecb_dask.errors import InputError
from ecb_dask.models.prediction import NOVEL
from ecb_dask.review.regions import unreached_regions
from ecb_dask.review.stratified import Reference, draw_stratified
from ecb_dask.review.suggestions import suggest, suggest_at_random

CENTRES = np.array([[0, 0], [7, 0], [0, 40], [-30, -30]])
N_OUTLIERS = 4
FAR, FARTHER, OUTLIER = 2, 3, 4


@pytest.fixture(scope="module")
def fitted():
    """Two blobs with labels, a large and a small one without, and a few lone rows."""
    X, truth = make_blobs([4000, 4000, 1000, 100], centers=CENTRES, random_state=0)
    X = np.vstack([X, [[60, 0], [60, 60], [-60, 20], [20, -60]]])
    truth = np.append(truth, [OUTLIER] * N_OUTLIERS)
    y = np.full(len(X), -1)
    y[np.flatnonzero(truth < FAR)[:20]] = truth[truth < FAR][:20]
    return ECBClassifier(n_landmarks=100, n_estimators=3, random_state=0).fit(X, y), X, y, truth


def test_unreached_regions_come_first_each_by_a_typical_row(fitted):
    model, X, _, truth = fitted
    rows = model.suggest(X, 20)
    assert truth[rows[:2]].tolist() == [FAR, FARTHER]
    assert np.linalg.norm(X[rows[:2]] - CENTRES[2:], axis=1).max() < 0.5


def test_suggestions_are_spread_out_and_pass_over_outliers_and_labels(fitted):
    model, X, y, truth = fitted
    rows = model.suggest(X, 20)
    assert len(rows) == 20
    assert pdist(X[rows]).min() > 0.3
    assert OUTLIER not in truth[rows]
    assert (y[rows] == -1).all()


def test_suggestions_follow_doubt():
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    y = np.where(np.arange(len(X)) < 30, X[:, 0] > 0, -1)
    rows = ECBClassifier(n_landmarks=50, random_state=0).fit(X, y).suggest(X, 3)
    assert np.abs(X[rows, 0]).mean() < 0.25  # random rows would have 0.5


def test_a_class_that_the_model_confidently_takes_for_another_is_suggested():
    X, truth = make_blobs(1500, centers=[[0, 0], [3, 0], [7.5, 0]], random_state=0)
    y = np.where((np.arange(len(X)) < 60) & (truth < 2) & (X[:, 0] < 4.5), truth, -1)
    model = ECBClassifier(n_landmarks=20, n_estimators=0, random_state=0).fit(X, y)
    assert np.median(model.label_distributions_[truth == 2, 1]) > 0.8
    assert truth[model.suggest(X, 4)[0]] == 2


def test_small_regions_do_not_fill_the_batch_and_a_label_settles_one():
    rng = np.random.default_rng(0)
    specks = 30 * np.repeat([[np.cos(a), np.sin(a)] for a in range(6)], 12, axis=0)
    X = np.vstack([rng.uniform(-1, 1, (3000, 2)), specks + rng.normal(0, 0.3, specks.shape)])
    y = np.where(np.arange(len(X)) < 10, X[:, 0] > 0, -1)

    def reasons():
        model = ECBClassifier(n_landmarks=200, n_estimators=0, random_state=0).fit(X, y)
        found = suggest(Rows.from_matrix(X), Reference.of(model.model_), model.labels_, 6, Executor(), 0)
        return [reason.startswith("no label reaches") for reason in found.reasons]

    assert reasons() == [True] + [False] * 5
    y[3000::12] = 0
    assert not any(reasons())


def test_regions_have_their_true_sizes(fitted):
    model, X, _, _ = fitted
    sample = draw_stratified(
        Rows.from_matrix(X), Reference.of(model.model_), model.labels_, 1500, Executor(), 0
    )
    assert len(sample.rows) < 2000
    assert sample.weights.sum() == pytest.approx(len(X) - 20)
    assert sample.weights[sample.novelty > NOVEL].sum() == pytest.approx(np.sum(model.novelty(X) > NOVEL))
    assert [region.size for region in unreached_regions(sample)] == [1000, 100]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_look_at_some_of_the_rows_finds_the_same_regions(fitted, form, monkeypatch):
    model, X, _, _ = fitted
    monkeypatch.setattr("ecb_dask.blocks.rows.BLOCK_BYTES", 2**13)
    rows = Rows.from_matrix(form(X))
    sample = draw_stratified(rows, Reference.of(model.model_), model.labels_, 4000, Executor(), 0, among=3000)
    assert len(sample.rows) == pytest.approx(3000, abs=20)
    assert sample.labelled.sum() == 20
    assert sample.weights.sum() == pytest.approx(len(X), rel=0.01)
    np.testing.assert_allclose(sample.proba, model.model_.predict(X[sample.rows]).proba, atol=1e-3)
    assert [region.size for region in unreached_regions(sample)] == pytest.approx([1000, 100], rel=0.3)


def test_a_block_may_have_none_of_the_rows_that_are_looked_at(fitted, monkeypatch):
    model, X, _, _ = fitted
    monkeypatch.setattr("ecb_dask.blocks.rows.BLOCK_BYTES", 2**10)
    rows = Rows.from_matrix(X)
    sample = draw_stratified(rows, Reference.of(model.model_), None, 100, Executor(), 0, among=2)
    assert len(rows.bounds) > 4
    assert len(sample.rows) == 2


@pytest.mark.slow
def test_every_form_of_the_data_gives_the_same_rows(fitted, client):
    model, X, _, _ = fitted
    expected = model.suggest(X, 8)
    np.testing.assert_array_equal(model.suggest(da.from_array(X, chunks=(777, 1)), 8), expected)
    np.testing.assert_array_equal(model.suggest(sp.csr_array(X), 8), expected)


def test_asking_for_more_than_are_left_gives_every_unlabelled_row_with_an_answer():
    X = np.repeat([[0.0, 0], [5, 5], [5, 6]], 8, axis=0)
    X[3, 0] = np.nan
    y = np.full(len(X), -1)
    y[[0, 8]] = 0, 1
    model = ECBClassifier(missing="skip", random_state=0).fit(X, y)
    assert sorted(model.suggest(X, 100)) == sorted(set(range(len(X))) - {0, 3, 8})
    assert len(model.fit(X, np.arange(len(X)) >= 8).suggest(X, 5)) == 0


def test_before_any_label_each_cluster_gets_a_row():
    X, truth = make_blobs([1500, 800, 300, 200, 100, 100], n_features=8, random_state=1)
    rows = Rows.from_matrix(X)
    found = suggest(rows, Reference.learn(rows, "error", Executor(), 0), None, 6, Executor(), 0)
    assert sorted(truth[found.rows]) == list(range(6))


def test_an_audit_is_uniform_and_never_has_a_labelled_row(fitted):
    model, X, y, truth = fitted
    arguments = Rows.from_matrix(X), Reference.of(model.model_), model.labels_, 3000, Executor()
    rows = suggest_at_random(*arguments, seed=0).rows
    assert len(set(rows)) == 3000
    assert (y[rows] == -1).all()
    shares = np.bincount(truth[rows], minlength=5) / len(rows)
    np.testing.assert_allclose(shares, np.bincount(truth) / len(X), atol=0.025)
    assert abs(rows[:300].mean() / len(X) - 0.5) < 0.06, "a table that is only partly filled in is fair too"
    assert set(rows) != set(suggest_at_random(*arguments, seed=1).rows)


@pytest.mark.parametrize("n", [0, 2.5])
def test_bad_requests_are_refused(fitted, n):
    model, X, _, _ = fitted
    with pytest.raises(InputError, match=f"n is {n}"):
        model.suggest(X, n)


class Endless(Source):
    n_features = 2

    def __init__(self, n_rows):
        self.n_rows = n_rows

    def read(self, start, stop):
        return np.random.default_rng(start).normal(CENTRES[0], 1, (stop - start, 2))


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(fitted, monkeypatch):
    model = fitted[0]
    monkeypatch.setattr("ecb_dask.review.suggestions.CANDIDATE_ROWS", 300)

    def peak(n_rows):
        tracemalloc.start()
        try:
            rows = Rows.from_source(Endless(n_rows))
            suggest(rows, Reference.of(model.model_), model.labels_, 5, Executor(n_jobs=1), 0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many = 8 * 2**16, 24 * 2**16
    assert peak(many) - peak(few) < 2 * (many - few), "half of what one float32 a row would take"


@pytest.mark.slow
def test_a_tight_group_of_one_row_in_two_thousand_is_a_region_and_is_suggested_early():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=80_000)
    X = rng.normal(size=(80_000, 8)) + 6 * np.eye(8)[truth]
    X[-40:] = 0.2 * rng.normal(size=(40, 8)) - 9 * np.eye(8)[5]
    model = ECBClassifier(random_state=0, pool_size=5000).fit(X, np.where(np.arange(80_000) < 30, truth, -1))
    sample = draw_stratified(
        Rows.from_matrix(X), Reference.of(model.model_), model.labels_, 2000, Executor(), 0
    )
    assert any(
        sample.rows[one.typical] >= 79_960 and 30 <= one.size <= 50 for one in unreached_regions(sample)
    )
    assert model.suggest(X)[:5].max() >= 79_960

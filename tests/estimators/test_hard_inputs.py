"""Data that breaks other semi-supervised methods, with default parameters."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs, make_moons
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import scale

from ecb_dask import ECBClassifier, nearest_neighbors


def hide(truth, per_class):
    y = np.full(len(truth), -1)
    for name in np.unique(truth):
        y[np.flatnonzero(truth == name)[:per_class]] = name
    return y


def fit(X, y):
    return ECBClassifier(random_state=0).fit(X, y)


def error(model, truth):
    return np.mean(np.asarray(model.transduction_)[: len(truth)] != truth)


def blobs(n_rows, centres=((0, 0), (10, 0))):
    return make_blobs(n_rows, centers=np.array(centres), random_state=0)


@pytest.fixture(scope="module")
def digits():
    X, truth = load_digits(return_X_y=True)
    return X, truth, (y := hide(truth, 5)), fit(X, y)


@pytest.fixture(scope="module")
def far_blob():
    X, truth = blobs(600, [(0, 0), (10, 0), (60, 60)])
    return X, truth, fit(X, np.where(truth < 2, hide(truth, 5), -1))


def test_a_blob_that_no_label_reaches_is_novel(far_blob):
    X, truth, model = far_blob
    assert np.isfinite(model.label_distributions_).all()
    assert model.novelty(X[truth == 2]).min() > 0.5
    assert np.quantile(model.novelty(X[truth < 2]), 0.95) < 0.5


@pytest.mark.filterwarnings("ignore:Most rows are novel")
@pytest.mark.parametrize("distance", [1e8, -1e8, 1e30])
def test_a_row_far_beyond_all_others_gets_probabilities_and_is_novel(far_blob, distance):
    *_, model = far_blob
    assert model.predict_proba([[distance, distance]]).sum() == pytest.approx(1)
    assert 0.9 < model.novelty([[distance, distance]])[0] <= 1


@pytest.mark.slow
def test_two_moons_from_five_labels_each():
    X, truth = make_moons(50_000, noise=0.05, random_state=0)
    assert error(fit(X, hide(truth, 5)), truth) <= 0.01


UNITS = {
    "times 1e6": lambda X: X * 1e6,
    "times 1e-6": lambda X: X * 1e-6,
    "plus 1e6": lambda X: X + 1e6,
    "uint8": lambda X: X.astype(np.uint8),
    "int64": lambda X: X.astype(np.int64),
    "float16": lambda X: X.astype(np.float16),
}


@pytest.mark.slow
@pytest.mark.parametrize("unit", UNITS)
def test_units_and_numeric_types_do_not_change_the_labels(digits, unit):
    X, _, y, plain = digits
    assert error(fit(UNITS[unit](X), y), plain.transduction_) <= 0.01


@pytest.mark.slow
def test_a_column_in_huge_units_and_constant_columns_do_no_harm():
    X, truth = load_breast_cancer(return_X_y=True)
    X, y = scale(X), hide(truth, 10)
    skewed = np.c_[X[:, :9], X[:, 9] * 1e4, X[:, 10:], np.zeros(len(X)), np.full(len(X), 7.3)]
    assert error(fit(skewed, y), truth) <= error(fit(X, y), truth) + 0.02


@pytest.mark.slow
@pytest.mark.parametrize("copies", ["20 of each", "half of all rows"])
def test_repeated_rows_do_no_harm(digits, copies):
    X, truth, y, plain = digits
    extra = np.tile(X, (19, 1)) if copies == "20 of each" else np.tile(X[-1], (len(X), 1))
    repeated = np.r_[X, extra]
    assert error(fit(repeated, np.r_[y, np.full(len(extra), -1)]), truth) <= error(plain, truth) + 0.03
    assert nearest_neighbors(repeated, 10)[0].min() >= 0


def test_a_class_with_two_labels_beside_a_hundred_is_found():
    X, truth = make_blobs([600, 200], centers=[(0, 0), (10, 0)], random_state=0)
    model = fit(X, np.where(truth == 0, hide(truth, 100), hide(truth, 2)))
    assert error(model, truth) <= 0.005


@pytest.mark.slow
def test_rows_sorted_by_class_with_all_labels_in_one_chunk():
    X, truth = make_blobs(20_000, 8, centers=5, cluster_std=3.5, random_state=0)
    y = hide(truth, 6)
    order = np.lexsort([truth, y < 0])
    ordered = fit(da.from_array(X[order], (1000, 8)), da.from_array(y[order], 1000))
    assert error(ordered, truth[order]) <= error(fit(X, y), truth) + 0.02


@pytest.mark.parametrize(
    ("n_rows", "n_features", "per_class"),
    [(200, 2, 1), (200, 2, 100), (10, 2, 2), (2, 2, 1), (200, 1, 3)],
    ids=["one label a class", "every row labelled", "ten rows", "two rows", "one feature"],
)
def test_the_smallest_problems_work(n_rows, n_features, per_class):
    X, truth = blobs(n_rows)
    model = fit(X[:, :n_features], hide(truth, per_class))
    assert np.array_equal(model.predict(X[:, :n_features]), truth)
    assert 0 <= model.error_interval_[0] <= model.error_interval_[1] <= 1


def test_a_wrong_label_is_kept_but_does_not_spread():
    X, truth = blobs(600)
    y = hide(truth, 10)
    y[0] = 1 - truth[0]
    model = fit(X, y)
    assert model.transduction_[0] == y[0]
    assert np.mean(model.transduction_[1:] != truth[1:]) <= 0.01


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_matrix])
def test_sparse_data_with_empty_rows_is_never_made_dense(layout):
    rng = np.random.default_rng(0)
    truth, rows = np.arange(5000) % 3, np.repeat(np.arange(4900), 40)
    on_topic = truth[rows] * 300 + rng.integers(300, size=len(rows))
    words = np.where(rng.random(len(rows)) < 0.5, on_topic, rng.integers(30_000, size=len(rows)))
    X = layout((np.ones(len(rows)), (rows, words)), shape=(5000, 30_000))
    model, peak = peak_bytes(lambda: ECBClassifier(n_jobs=2, random_state=0).fit(X, hide(truth, 10)))
    assert peak < 5000 * 30_000 * 4 / 2
    assert error(model, truth[:4900]) <= 0.02
    assert np.isfinite(model.label_distributions_[:4900]).all()
    assert np.isnan(model.label_distributions_[4900:]).all()  # A document with no word gets no answer.
    assert nearest_neighbors(X, 10)[0].min() >= 0


@pytest.mark.slow
def test_with_groups_the_estimated_error_is_that_of_unseen_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 1000)
    truth = groups % 2
    centres = rng.normal(size=(100, 5))
    centres[1::2, 0] += 1.2
    X = centres[groups] + 0.03 * rng.normal(size=(100_000, 5))
    y = np.where(groups < 30, truth, -1)
    model, peak = peak_bytes(lambda: ECBClassifier(n_jobs=2, random_state=0).fit(X, y, groups))
    assert peak < 30_000**2 * 4 / 4  # far below one matrix over all pairs of labels
    unseen = np.mean(model.transduction_[y < 0] != truth[y < 0])
    assert unseen > 0.15
    assert model.estimated_error_ == pytest.approx(unseen, abs=0.15)
    assert model.error_interval_[0] <= unseen <= model.error_interval_[1]


@pytest.mark.slow
def test_long_tailed_counts_are_classified_about_as_well_as_by_a_forest():
    rng = np.random.default_rng(0)
    truth = np.arange(4000) % 2
    chance = np.full((2, 40), 0.15)
    chance[0, :6], chance[1, 6:12] = 0.45, 0.45
    X = (rng.random((4000, 40)) < chance[truth]) * np.ceil(rng.lognormal(1, 2, (4000, 40)))
    X *= 10.0 ** rng.integers(3, size=40)
    y = hide(truth, 50)
    forest = RandomForestClassifier(random_state=0).fit(X[y >= 0], y[y >= 0])
    assert error(fit(X, y), truth) <= np.mean(forest.predict(X) != truth) + 0.02

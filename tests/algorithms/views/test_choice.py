"""Each view wins on data that meets its assumption, and the estimate of the error is honest."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_moons

from ecb_dask import ECBClassifier


def planes(rng):
    X = rng.normal(size=(600, 10))
    return X, X.sum(axis=1) > 0


def noisy_clusters(rng):
    truth = rng.random(1000) > 0.5
    return rng.normal(size=(1000, 150)) + 0.3 * truth[:, None], truth


def moons(rng):
    return make_moons(600, noise=0.06, random_state=0)


def threshold(rng):
    X = rng.lognormal(sigma=2, size=(600, 8))
    return X, X[:, 3] > 1


def fit(X, truth, n_labels, **parameters):
    y = np.where(np.arange(len(X)) < n_labels, truth, -1)
    model = ECBClassifier(random_state=0, **parameters).fit(X, y)
    return model, np.mean((model.transduction_ != truth)[n_labels:])


@pytest.mark.parametrize(
    ("make", "n_labels", "views", "most_error"),
    [
        (planes, 150, ["linear", "kernel", "gaussian"], 0.1),
        (noisy_clusters, 40, ["mixture", "gaussian"], 0.06),
        (moons, 6, ["cluster", "manifold", "path"], 0.01),
        (threshold, 100, ["forest", "ranks"], 0.03),
    ],
)
def test_the_labels_find_the_assumption_that_holds(make, n_labels, views, most_error):
    model, error = fit(*make(np.random.default_rng(0)), n_labels)
    assert sum(model.view_weights_.values()) == pytest.approx(1)
    assert sum(model.view_weights_[name] for name in views) > 0.5
    assert error <= most_error


def test_unlabelled_digits_help_and_the_model_knows_it():
    model, error = fit(*load_digits(return_X_y=True), 100)
    assert error < 0.08
    assert model.n_estimators_ > 0
    assert model.estimated_error_ <= model.supervised_error_


@pytest.mark.slow
def test_choosing_among_views_does_not_flatter_the_estimate_on_noise():
    rng = np.random.default_rng(0)
    models = [
        fit(rng.normal(size=(120, 5)), rng.integers(2, size=120), 60, n_estimators=0)[0] for _ in range(8)
    ]
    assert np.mean([model.estimated_error_ for model in models]) > 0.44


def test_a_few_outliers_of_one_class_are_not_taken_for_gaps_between_all():
    X, truth = planes(np.random.default_rng(0))
    X[:15] += 50
    model, error = fit(X, np.r_[np.full(15, 2), truth[15:]], 150)
    assert model.view_weights_["cluster"] < 0.2
    assert error <= 0.2


def test_one_label_a_class_gives_no_false_certainty():
    X, truth = make_blobs(100, centers=[(0, 0), (9, 9)], random_state=0)
    rows = [truth.argmin(), truth.argmax(), *range(100)]
    model, error = fit(X[rows], truth[rows], 2)
    assert error == 0
    assert model.error_interval_[0] < 0.01 < 0.99 < model.error_interval_[1]


@pytest.mark.parametrize("structure", ["auto", "lsc"])
def test_a_class_prior_sets_the_shares(structure):
    model, _ = fit(
        *planes(np.random.default_rng(0)), 20, structure=structure, class_prior={0: 9, 1: 1}, n_estimators=3
    )
    assert model.label_distributions_[20:, 0].mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.filterwarnings("error")
def test_one_label_for_each_of_many_classes_is_fitted_quietly():
    truth = np.arange(600) % 30
    X = np.random.default_rng(0).normal(size=(600, 30)) + 12 * np.eye(30)[truth]
    assert fit(X, truth, 30)[1] < 0.01


def test_a_few_distinct_rows_each_keep_their_class():
    truth = np.arange(3000) % 3
    assert fit(np.eye(3, 4)[truth], truth, 19)[1] == 0

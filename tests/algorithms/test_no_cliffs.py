"""A change to the table that says nothing new changes the error about as much as another seed does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons

from ecb_dask import ECBClassifier
from ecb_dask.algorithms import labelled, settings
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.view import MAX_BASIS

N_ROWS, N_LABELS, DRAWS = 800, 100, range(3)


def categories(rng, width):
    """Two amounts in unlike units, and a town whose indicators make up the rest."""
    truth = rng.integers(2, size=N_ROWS)
    amounts = np.c_[rng.normal(0.3 + 0.4 * truth, 0.08), rng.lognormal(10.5, 0.8, N_ROWS)]
    return np.c_[amounts, np.eye(width - 2)[rng.permutation(N_ROWS) % (width - 2)]], truth


def amounts(rng, width):
    """Every column tells a little, each in a unit of its own."""
    truth = rng.integers(2, size=N_ROWS)
    X = rng.normal(size=(N_ROWS, width)) + 4 / np.sqrt(width) * truth[:, None]
    return X * 10 ** rng.uniform(-2, 3, width), truth


def with_a_constant_column(X):
    return np.c_[X, np.full(len(X), 2024.0)]


def shuffled(X):
    return X[:, np.random.default_rng(0).permutation(X.shape[1])]


def with_one_more_category(X):
    """Half of the last town's rows move to a new one."""
    moved = X[:, -1] * (np.cumsum(X[:, -1]) % 2)
    return np.c_[X[:, :-1], X[:, -1] - moved, moved]


def fitted(X, truth):
    return ECBClassifier(random_state=0).fit(X, np.where(np.arange(len(truth)) < N_LABELS, truth, -1))


def error(X, truth):
    return np.mean((fitted(X, truth).transduction_ != truth)[N_LABELS:])


@pytest.mark.slow
@pytest.mark.parametrize("width", [5, 70, 140, 500])
@pytest.mark.parametrize(
    ("make", "changes"),
    [
        (categories, [with_a_constant_column, shuffled, with_one_more_category]),
        (amounts, [with_a_constant_column, shuffled]),
    ],
    ids=["categories", "amounts"],
)
def test_a_change_that_says_nothing_moves_the_error_by_under_a_point(make, changes, width):
    tables = [make(np.random.default_rng(seed), width) for seed in DRAWS]
    before = np.mean([error(X, truth) for X, truth in tables])
    assert before < 0.08
    for change in changes:
        assert np.mean([error(change(X), truth) for X, truth in tables]) == pytest.approx(before, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("n_towns", [68, 138, 400])
def test_many_categories_do_not_make_a_table_counts(n_towns):
    errors = []
    for seed in DRAWS:
        X, truth = categories(np.random.default_rng(seed), n_towns + 2)
        towns = [f"t{i}" for i in X[:, 2:].argmax(axis=1)]
        errors.append(error(pd.DataFrame({"score": X[:, 0], "income": X[:, 1], "town": towns}), truth))
    assert np.mean(errors) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("fill", [-9999, 1e20, np.finfo("f4").min])
@pytest.mark.parametrize("columns", [slice(None), slice(1)], ids=["row", "cell"])
def test_fill_values_are_novel_or_unanswered_and_move_no_other_row(fill, columns):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=400)
    X = (rng.normal(size=(400, 4)) + 4 * np.eye(4)[truth]).astype("f4")
    before = fitted(X, truth).transduction_
    X[-3:, columns] = fill
    model = fitted(X, truth)
    assert np.mean((model.transduction_ != before)[:-3]) < 0.01
    novelty = model.novelty(X)[-3:]
    assert (
        np.isnan(novelty).all() if columns == slice(None) else novelty.min() > 0.9
    )  # such a row has no answer


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_rows", "n_labels", "one_more"),
    [
        (TUNING.exact_rows, 200, "row"),  # the graph views move from the rows to the landmarks
        (2 * TUNING.exact_rows, 200, "row"),  # nodes begin to merge for the coarse steps
        (6000, 200, "row"),  # the pool outgrows its sample
        (4000, MAX_BASIS, "label"),  # the local view joins
        (4000, 1800, "label"),  # the other views no longer see every label
    ],
)
def test_fits_on_either_side_of_a_limit_have_the_same_error(n_rows, n_labels, one_more, monkeypatch):
    monkeypatch.setattr(settings, "SAMPLED_POOL_ROWS", 6000)
    monkeypatch.setattr(labelled, "MAX_FITTED_LABELS", 1800)
    X, truth = make_moons(n_rows + 1, noise=0.15, random_state=0)

    def error(n_rows, n_labels):
        model = ECBClassifier(pool_size=None, n_estimators=0, n_landmarks=300, random_state=0)
        model.fit(X[:n_rows], np.where(np.arange(n_rows) < n_labels, truth[:n_rows], -1))
        return np.mean((model.transduction_ != truth[:n_rows])[n_labels:])

    beyond = error(n_rows + (one_more == "row"), n_labels + (one_more == "label"))
    assert beyond == pytest.approx(error(n_rows, n_labels), abs=0.005)
    assert beyond < 0.03

"""Trusted labels that were given at a source's mistakes do not mislead the fit."""

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.datasets import make_blobs

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.weak.selection import weight_of_wrong


def votes(error, slope):
    """Return 5,000 votes' quantiles of doubt, and which are wrong: the more doubtful, by `slope`."""
    doubt, noise = np.random.default_rng(0).normal(size=(2, 5000))
    risk = slope * doubt + noise
    return (rankdata(-doubt) - 0.5) / 5000, risk > np.quantile(risk, 1 - error)


def factor(quantiles, wrong, rows, n_classes, kappa=0.5):
    return weight_of_wrong(quantiles[rows], wrong[rows], np.ones(len(rows)), n_classes, kappa, False)


@pytest.mark.parametrize("n_corrections", [40, 80, 160])
def test_corrections_beside_random_labels_leave_a_good_source_good(n_corrections):
    quantiles, wrong = votes(0.07, 0.3)
    rows = np.r_[:40, np.flatnonzero(wrong)[-n_corrections:]]
    weights = np.where(wrong[rows], factor(quantiles, wrong, rows, 2), 1)
    assert np.average(wrong[rows], weights=weights) < 1 / 3 < 1 / 2 < wrong[rows].mean()


@pytest.mark.parametrize("n_listed", [0, 40, 150])
def test_a_poor_source_is_not_excused_by_random_labels_or_by_checked_issues(n_listed):
    quantiles, wrong = votes(0.56, 0.8)
    listed = np.argsort(quantiles + np.random.default_rng(1).random(5000) / 3)[:n_listed]
    assert factor(quantiles, wrong, np.union1d(range(100), listed).astype(int), 9) > 0.8


@pytest.mark.parametrize(("error", "kappa"), [(0.75, 0.02), (0.97, 0.7)], ids=["junk", "another numbering"])
def test_votes_that_are_wrong_throughout_are_not_taken_for_corrected_ones(error, kappa):
    assert factor(*votes(error, 0), np.arange(100), 4, kappa) > 0.8


def fit(X, truth, rows, said):
    y = np.where(np.isin(np.arange(len(X)), rows), truth, -1)
    small = {"n_landmarks": 40, "n_estimators": 2, "n_centers": 30, "random_state": 0}
    return ECBClassifier(**small).fit(X, y, weak=said)


def test_a_source_that_knows_more_than_the_features_is_still_followed_after_corrections():
    X, truth = make_blobs(1500, centers=np.eye(2, 8), random_state=0)  # 24% wrong at the best
    unclear = np.abs(X[:, 0] - X[:, 1]) + 2 * np.random.default_rng(1).normal(size=1500)
    wrong = unclear < np.quantile(unclear, 0.08)
    fitted = fit(X, truth, np.r_[:40, np.flatnonzero(wrong)[-40:]], (truth + wrong) % 2)
    assert np.mean(fitted.transduction_ != truth) < 0.08


@pytest.mark.filterwarnings("ignore:The error is unknown")
def test_corrections_do_not_cost_a_numbered_source_the_classes_that_it_gets_right():
    X, truth = make_blobs(600, centers=4 * np.eye(4, 8), random_state=0)
    said, wrong = truth.copy(), np.flatnonzero(truth < 2)[:12]
    said[wrong] = 1 - truth[wrong]
    fitted = fit(X, truth, wrong, said)
    assert fitted.classes_.tolist() == [0, 1, 2, 3]
    assert np.mean(fitted.transduction_ != truth) < 0.03


def test_random_labels_show_that_a_source_s_further_numbers_are_no_classes():
    X, truth = make_blobs(600, centers=4 * np.eye(3, 8), random_state=0)
    fitted = fit(X, truth, np.arange(60), (truth + 1) % 3 + 3 * (X[:, 7] > 0))
    assert fitted.classes_.tolist() == [0, 1, 2]
    assert np.mean(fitted.transduction_ != truth) < 0.01

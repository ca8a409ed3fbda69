import numpy as np
import pytest
from sklearn.datasets import load_digits, make_moons

from ecb_dask import ECBClassifier
from ecb_dask.algorithms import settings
from ecb_dask.algorithms.boosting import rounds


def few_labels(truth, per_class):
    y = np.full(len(truth), -1)
    for name in np.unique(truth):
        y[np.flatnonzero(truth == name)[:per_class]] = name
    return y


def test_the_thesis_structure_parts_two_moons():
    X, truth = make_moons(2000, noise=0.05, random_state=0)
    model = ECBClassifier(structure="lsc", random_state=0).fit(X, few_labels(truth, 5))
    assert np.mean(model.transduction_ == truth) >= 0.99


@pytest.mark.parametrize(
    "coarse", [{"n_landmarks": 25}, {"structure": "lsc", "n_centers": 10}], ids=["auto", "lsc"]
)
def test_the_rounds_mend_errors_of_a_coarse_start(coarse):
    X, truth = load_digits(return_X_y=True)
    models = (ECBClassifier(n_estimators=n, random_state=0, **coarse) for n in (0, 15))
    without, boosted = (np.mean(model.fit(X, few_labels(truth, 8)).predict(X) != truth) for model in models)
    assert boosted < 0.85 * without


def test_the_rounds_stop_once_nothing_changes_and_keep_no_idle_learner():
    X, truth = make_moons(600, noise=0.05, random_state=0)
    model = ECBClassifier(n_estimators=200, random_state=0).fit(X, few_labels(truth, 5))
    assert model.n_estimators_ == 0
    assert "agrees" in model.model_.history.stop_reason


def test_a_learner_is_applied_only_to_the_blocks_that_later_rounds_take(monkeypatch):
    applied, update = [], rounds.update_scores
    monkeypatch.setattr(rounds, "update_scores", lambda *given: applied.extend(given[2]) or update(*given))
    monkeypatch.setattr(settings, "BLOCK_SCORES", 128 * 1000)
    X, truth = make_moons(4000, noise=0.05, random_state=0)
    model = ECBClassifier(structure="lsc", pool_size=None, n_estimators=5, sample_size=50, random_state=0)
    assert np.mean(model.fit(X, few_labels(truth, 5)).transduction_ == truth) >= 0.99
    # Of 20 blocks: those of rounds 1 to 4, the one that round 5 would take, and the one that validates.
    assert len(applied) == (1 + 2 + 3 + 4) + 4 + 4

"""What a fit says of itself, over many draws of labels that were not chosen at random."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.evidence import estimate
from ecb_dask.algorithms.evidence.belief import source_shares
from ecb_dask.algorithms.evidence.shares import estimated_offsets
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.errors import InputError, InputWarning


def classes(seed, shares, apart=3.0, n_rows=1500, width=20):
    rng = np.random.default_rng(seed)
    truth = rng.choice(len(shares), n_rows, p=shares)
    return rng.normal(size=(n_rows, width)) + apart * np.eye(width)[truth], truth


def so_many_a_class(truth, n):
    return np.concatenate([np.flatnonzero(truth == name)[:n] for name in np.unique(truth)])


def fit(X, truth, rows, **parameters):
    y = np.full(len(truth), -1)
    y[rows] = truth[rows]
    return ECBClassifier(random_state=0, n_landmarks=300, **parameters).fit(X, y), y < 0


def test_the_held_out_temperature_undoes_a_known_one():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 3))
    codes = (rng.random((5000, 1)) > softmax(2 * scores, axis=1).cumsum(axis=1)).sum(axis=1)
    assert estimate.held_out_factor(softmax(scores, axis=1).astype("f4"), codes) == pytest.approx(2, rel=0.1)


def test_the_interval_is_clopper_and_pearson_s():
    low, high = estimate.error_interval(0.2, 100 / TUNING.trials_a_label)
    assert (binom.sf(19, 100, low), binom.cdf(20, 100, high)) == pytest.approx((0.05, 0.05))


@pytest.mark.slow
@pytest.mark.parametrize("design", ["five a class", "near the borders"])
def test_the_interval_holds_however_the_labels_were_chosen(design):
    held, gaps = [], []
    for seed in range(12):
        X, truth = classes(seed, [0.6, 0.2, 0.1, 0.1])
        rows = so_many_a_class(truth, 5)
        if design == "near the borders":
            second, best = np.sort(X[:, :4], axis=1)[:, -2:].T
            rows = np.r_[rows, np.argsort(best - second)[:240:4]]
        model, unlabelled = fit(X, truth, rows)
        error = np.mean((model.transduction_ != truth)[unlabelled])
        held.append(model.error_interval_[0] <= error <= model.error_interval_[1])
        gaps.append(model.estimated_error_ - error)
    assert np.mean(held) >= 0.8
    assert abs(np.mean(gaps)) < 0.08


def test_the_interval_allows_for_the_many_classes_that_random_labels_missed():
    X, truth = classes(0, np.full(60, 1 / 60), apart=10, width=60)
    model, unlabelled = fit(X, truth, np.arange(30))
    error = np.mean((model.transduction_ != truth)[unlabelled])
    assert 0.5 < error < model.error_interval_[1]


def test_one_label_a_class_gives_confidence_where_classes_are_clear():
    X, truth = classes(0, np.full(5, 0.2), apart=10)
    model = fit(X, truth, so_many_a_class(truth, 1))[0]
    assert np.mean(model.transduction_ == truth) > 0.99
    assert model.predict_proba(X).max(axis=1).mean() > 0.8
    assert model.error_interval_ == (0, 1)


def test_each_class_s_precision_is_estimated():
    X, truth = classes(0, [0.4, 0.3, 0.3], apart=2)
    X[truth == 0, 0] += 6
    model, unlabelled = fit(X, truth, np.arange(200))
    true = [np.mean(truth[unlabelled & (model.transduction_ == name)] == name) for name in range(3)]
    np.testing.assert_allclose(model.estimated_precision_, true, atol=0.05)


@pytest.mark.slow
def test_equal_labels_do_not_make_equal_classes():
    sizes = []
    for seed in range(3):
        X, truth = classes(seed, [0.85, 0.05, 0.05, 0.05], apart=3.5)
        sizes.append(np.mean(fit(X, truth, so_many_a_class(truth, 10))[0].transduction_ == 0))
    assert np.mean(sizes) == pytest.approx(0.85, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("n_unlabelled", [0, 1, 5])
def test_the_last_few_unlabelled_rows_do_not_set_the_shares(n_unlabelled):
    X, truth = classes(0, [0.5, 0.5])
    model = fit(X[:500], truth[:500], np.arange(500 - n_unlabelled))[0]
    error = np.mean(model.predict(X[500:]) != truth[500:])
    assert error < 0.04
    assert model.estimated_error_ == pytest.approx(error, abs=0.02)


def test_a_blunt_model_keeps_the_labels_shares():
    scores = np.log([0.6, 0.4]) + np.random.default_rng(0).normal(0, 0.1, (1000, 2))
    assert np.abs(estimated_offsets(scores.astype("f4"), np.array([0.8, 0.2]), 100)).max() < 0.02


def test_a_class_that_the_sample_missed_keeps_its_rows():
    codes = np.arange(2500) % 2
    scores = 20 * np.eye(3, dtype="f4")
    offsets = estimated_offsets(scores[codes], np.full(3, 1 / 3), 100)
    assert np.ptp(offsets) <= np.log(len(codes))
    assert (scores + offsets).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("margin", [4, 5, 6])
def test_a_rare_class_with_many_labels_keeps_the_rows_that_the_model_is_surest_of(margin):
    codes = np.repeat([0, 1, 2], [2000, 493, 7])
    scores = margin * np.eye(3, dtype="f4")[codes]
    offsets = estimated_offsets(scores, np.array([0.2, 0.2, 0.6]), 100)
    assert offsets[0] - offsets[2] > margin / 2
    np.testing.assert_array_equal((scores + offsets).argmax(axis=1), codes)


def test_labels_that_were_not_held_out_count_towards_the_labels_shares():
    held_out, testable = np.array([[0.8, 0.2, 0], [1, 0, 0]]), np.array([True, False])
    shares = source_shares(held_out, np.array([0, 1, 2, 2]), testable)
    np.testing.assert_allclose(shares, [0.2, 0.3, 0.5])


@pytest.mark.slow
def test_weights_raise_a_rare_class_s_recall_and_the_estimate_follows():
    X, truth = classes(0, [0.96, 0.04], apart=1.6, n_rows=4000)
    plain, *weighted = (fit(X, truth, np.arange(200), class_weight=w)[0] for w in (None, "balanced", {1: 24}))
    for model in weighted:
        assert np.mean(model.transduction_[truth == 1]) > max(
            0.6, np.mean(plain.transduction_[truth == 1]) + 0.2
        )
        assert model.error_interval_[0] < np.mean(model.transduction_ != truth) < model.error_interval_[1]
    with pytest.raises(InputError, match="class_weight names"):
        fit(X, truth, np.arange(200), class_weight={"spam": 2})


@pytest.mark.slow
def test_rows_of_another_batch_widen_the_interval():
    X, truth = classes(0, [0.5, 0.5])
    alike = fit(X, truth, np.arange(200))[0]
    X[500:, 5:] += 1
    with pytest.warns(InputWarning, match="unlike the labelled ones"):
        shifted = fit(X, truth, np.arange(200))[0]
    assert alike.model_.assessment.unlike_share == 0
    assert shifted.model_.assessment.unlike_share > 0.2
    assert shifted.error_interval_[1] > alike.error_interval_[1] + 0.1


@pytest.mark.slow
def test_a_class_with_labels_but_no_rows_is_warned_of():
    X, truth = classes(0, [0.5, 0.5], apart=6, n_rows=2500)
    truth[:300:50] = 2  # nothing in the data tells these from the others
    with pytest.warns(InputWarning, match="Almost no row is given to 2,"):
        fit(X, truth, np.arange(300))


@pytest.mark.slow
def test_a_class_with_no_label_is_novel_though_it_touches_the_others():
    X, truth = classes(0, [0.22, 0.22, 0.22, 0.22, 0.12], apart=3.5)
    novel = fit(X, truth, np.flatnonzero(truth < 4)[:100])[0].novelty(X) > 0.5
    assert novel[truth == 4].mean() > 0.6
    assert novel[truth < 4].mean() < 0.08

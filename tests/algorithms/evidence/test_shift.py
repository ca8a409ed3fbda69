"""Labels that are no random sample: from one source, from a few batches, or as many of each class."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.evidence import shares

pytestmark = pytest.mark.filterwarnings("ignore::ecb_dask.errors.InputWarning")


def people(n_people=12, each=150, own_style=1.6):
    """Each person does four things in their own way, which makes their labels easy and others' rows hard."""
    rng = np.random.default_rng(0)
    person, truth = np.arange(n_people).repeat(each), np.arange(n_people * each) % 4
    styles = own_style * rng.normal(size=(n_people, 4, 10))
    common = 5 * np.eye(4)[truth] + rng.normal(size=(len(truth), 4))
    return np.c_[common, styles[person, truth] + 0.5 * rng.normal(size=(len(truth), 10))], truth, person


def test_labels_from_one_source_are_not_taken_at_their_word():
    X, truth, person = people()
    model = ECBClassifier(random_state=0).fit(X, np.where(person == 0, truth, -1))
    error = np.mean((model.transduction_ != truth)[person > 0])
    assert np.mean(model.model_.assessment.held_out.argmax(axis=1) != truth[person == 0]) < 0.01
    assert max(model.view_weights_, key=model.view_weights_.get) == "gaussian"
    assert model.estimated_error_ > max(0.03, error / 3)
    assert model.error_interval_[0] <= error <= model.error_interval_[1]


@pytest.mark.parametrize(("n_labelled", "whole"), [(3, True), (12, False)])
def test_batches_are_held_out_whole_only_if_most_rows_are_in_others(n_labelled, whole):
    X, truth, person = people()
    y = np.where((person < n_labelled) & (np.arange(len(X)) % 150 < 12), truth, -1)
    judged = ECBClassifier(n_estimators=0, random_state=0).fit(X, y, batch=person).model_.assessment.judged
    assert (judged.groups is not None and len(set(judged.groups)) == n_labelled) == whole


def drawn_by_class(true_shares, each):
    """Exact scores under even shares, of rows with `true_shares` and of `each` labels a class."""
    rng, n_classes = np.random.default_rng(0), len(true_shares)
    codes, truth = np.arange(n_classes).repeat(each), rng.choice(n_classes, 5000, p=true_shares)
    rows, labels = (
        2 * (2 * np.eye(n_classes)[own] + rng.normal(size=(len(own), n_classes))) for own in (truth, codes)
    )
    return rows.astype("f4"), labels.astype("f4"), codes


def test_the_offsets_maximise_the_likelihood_of_labels_drawn_by_class():
    scores, held_out, codes = drawn_by_class([0.85, 0.1, 0.05], 80)
    offsets, log_odds = shares.by_class_offsets(scores, held_out, codes, len(codes))

    def posterior(b):
        chances = softmax(held_out + b, axis=1) / softmax(scores + b, axis=1).mean(axis=0)
        return np.log(chances[np.arange(len(codes)), codes]).sum() - b @ b / 2

    assert np.abs(approx_fprime(offsets.astype(float), posterior, 1e-6)).max() < 0.3
    np.testing.assert_allclose(softmax(scores + offsets, axis=1).mean(axis=0), [0.85, 0.1, 0.05], atol=0.05)
    assert log_odds > 5


def test_even_classes_and_uneven_counts_leave_the_offsets_alone():
    none = np.zeros(3, "f4")
    scores, held_out, codes = drawn_by_class([1 / 3] * 3, 80)
    assert np.abs(shares.with_even_labels(none, scores, held_out, codes, 240)).max() < 0.1
    scores, held_out, codes = drawn_by_class([0.85, 0.1, 0.05], 80)
    assert not shares.with_even_labels(none, scores, held_out[:170], codes[:170], 170).any()


def test_the_precision_of_a_class_too_rare_for_the_labels_to_test_is_unknown():
    rng = np.random.default_rng(0)
    truth = np.r_[np.arange(99) % 2, 2, 2, 2, rng.choice(3, 2000, p=[0.5, 0.495, 0.005])]
    X = rng.normal(size=(len(truth), 3)) + 5 * np.eye(3)[truth]
    model = ECBClassifier(random_state=0).fit(X, np.where(np.arange(len(X)) < 102, truth, -1))
    assert np.isnan(model.estimated_precision_).tolist() == [False, False, True]


def test_a_rare_class_that_is_given_far_too_many_rows_has_no_precision():
    rng = np.random.default_rng(0)
    truth = (np.arange(2000) < 10).astype(int)
    y = np.full(2000, -1)
    y[5:15] = truth[5:15]
    model = ECBClassifier(random_state=0).fit(rng.normal(0.3 * truth[:, None], 1, (2000, 20)), y)
    assert np.mean(model.transduction_ == 1) > 0.2
    assert np.isnan(model.estimated_precision_[1])

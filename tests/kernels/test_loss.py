import numpy as np
import pytest
import scipy.special

from ecb_dask.kernels import loss

STEP = 1e-5


@pytest.fixture(params=[2, 5])
def problem(request):
    rng = np.random.default_rng(0)
    scores, outputs = rng.normal(size=(2, 30, request.param))
    return (
        scores,
        outputs,
        rng.dirichlet(np.ones(request.param), 30),
        loss.loss_weights(rng.random(24), 6, 0.7),
    )


def slopes(function, at):
    steps = STEP * np.eye(at.size).reshape(-1, *at.shape)
    return np.array([(function(at + step) - function(at - step)) / (2 * STEP) for step in steps])


def test_softmax_is_scipys_and_survives_huge_scores():
    scores = np.array([[1e30, 0, -1e30], [1, 2, 3]], np.float32)
    np.testing.assert_allclose(loss.softmax(scores), scipy.special.softmax(scores, axis=1), atol=1e-7)


def test_the_gradient_agrees_with_finite_differences(problem):
    scores, _, targets, weights = problem
    expected = slopes(lambda z: loss.cross_entropy(z, targets, weights), scores)
    np.testing.assert_allclose(loss.gradient(scores, targets, weights).ravel(), expected, atol=1e-8)


def test_the_hessian_of_the_multipliers_agrees_with_finite_differences(problem):
    scores, outputs, targets, weights = problem

    def gradient(beta):
        return (loss.gradient(scores + beta * outputs, targets, weights) * outputs).sum(axis=0)

    expected = slopes(gradient, np.zeros(scores.shape[1]))
    np.testing.assert_allclose(loss.multiplier_hessian(scores, outputs, weights), expected, atol=1e-8)


@pytest.mark.parametrize("sureness", [1, 30])
def test_the_newton_step_lowers_the_loss_even_where_it_overshoots(problem, sureness):
    scores, outputs, targets, weights = problem
    scores = sureness * scores
    beta = loss.newton_multipliers(scores, outputs, targets, weights)
    assert loss.cross_entropy(scores + beta * outputs, targets, weights) < loss.cross_entropy(
        scores, targets, weights
    )


def test_offsets_give_each_class_its_share():
    scores, shares = np.random.default_rng(0).normal(size=(500, 3)) * 3, np.array([0.7, 0.2, 0.1])
    np.testing.assert_allclose(
        loss.softmax(scores + loss.share_offsets(scores, shares)).mean(0), shares, atol=1e-3
    )

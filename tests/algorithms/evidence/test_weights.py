import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris

from ecb_dask.algorithms.evidence.weights import INVERSE_TEMPERATURES, weigh
from ecb_dask.algorithms.tuning import TUNING


def by_the_formula(scores, priors, targets, counted, n_independent):
    """Each candidate's weight and inverse temperature, from the labels that are `counted`."""
    losses = [
        [
            np.sum((softmax(factor * own, axis=1) - targets)[counted] ** 2) / counted.sum()
            for factor in INVERSE_TEMPERATURES
        ]
        for own in scores
    ]
    weights = priors * (np.min(losses, axis=1) + TUNING.loss_floor) ** (-TUNING.strength * n_independent**0.5)
    return weights / weights.sum(), INVERSE_TEMPERATURES[np.argmin(losses, axis=1)]


@pytest.mark.parametrize("size", [1, 3], ids=["single labels", "groups"])
def test_the_weights_and_the_held_out_probabilities_follow_the_formula(prepare, size):
    X, truth = load_iris(return_X_y=True)
    order = np.random.default_rng(0).permutation(150)
    views, given = prepare(X[order], truth[order], 24, np.arange(150) // size)
    fits = [view.fit(given) for view in views]
    scores = np.concatenate([fit.held_out for fit in fits], axis=1).swapaxes(0, 1).astype(float)
    priors = np.concatenate([view.prior(given) * fit.priors for view, fit in zip(views, fits, strict=True)])
    found = weigh(views, fits, given)
    assert found.unseen_disagreement == 0

    weights, factors = by_the_formula(scores, priors, given.targets, np.ones(24, bool), 24 / size)
    kept = found.weights > 0
    assert weights[np.isin(found.views, found.views[kept])].sum() > 0.8
    # A dropped candidate leaves its weight to the others of its view.
    totals, left = (np.bincount(found.views, own)[found.views][kept] for own in (weights, weights * kept))
    expected = weights[kept] * totals / left
    np.testing.assert_allclose(found.weights[kept], expected / expected.sum(), rtol=1e-3)
    np.testing.assert_array_equal(found.inverse_temperatures[kept], factors[kept])
    for label in range(0, 24, 5):
        weights, factors = by_the_formula(
            scores, priors, given.targets, given.units != given.units[label], 24 / size
        )
        expected = weights @ softmax(factors[:, None] * scores[:, label], axis=1)
        np.testing.assert_allclose(found.held_out[label], expected, atol=1e-3)

"""Each view alone, on data that meets its assumption: no other view can cover for it here."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons

from ecb_dask.algorithms.evidence.initial import from_views
from ecb_dask.models.inputs import Inputs


def planes(rng):
    X = rng.normal(size=(500, 10))
    return X, X.sum(axis=1) > 0


def circles(rng):
    return make_circles(500, noise=0.08, factor=0.4, random_state=0)


def threshold(rng):
    X = rng.lognormal(sigma=2, size=(500, 4))
    return X, X[:, 3] > 1


def noisy_clusters(rng):
    truth = rng.random(800) > 0.5
    return rng.normal(size=(800, 150)) + 0.35 * truth[:, None], truth


def topics(rng):
    """Too noisy for 40 labels alone: the linear view is wrong on about a tenth."""
    truth = np.arange(1500) % 8
    return rng.normal(size=(1500, 150)) + 0.35 * rng.normal(size=(8, 150))[truth], truth


def moons(rng):
    return make_moons(600, noise=0.05, random_state=0)


CASES = {
    "linear": (planes, 150, 0.1),
    "kernel": (circles, 60, 0.02),
    "forest": (threshold, 100, 0.03),
    "ranks": (threshold, 100, 0.06),
    "mixture": (noisy_clusters, 20, 0.05),
    "smoothed": (topics, 40, 0.05),
    "self-training": (topics, 40, 0.05),
    "gaussian": (topics, 40, 0.05),
    "cluster": (moons, 10, 0.01),
    "manifold": (moons, 10, 0.01),
    "path": (moons, 20, 0.03),
}


@pytest.mark.parametrize("name", CASES)
def test_a_view_alone_labels_new_rows_and_its_held_out_scores_say_so(prepare, name):
    make, n_labels, most_error = CASES[name]
    X, truth = make(np.random.default_rng(0))
    views, given = prepare(X, truth, n_labels)
    assert {view.name for view in views} <= CASES.keys()
    views = [view for view in views if view.name == name or (view.name == "kernel" and name != "kernel")]
    fits = [view.fit(given) for view in views]
    # The weights need a view that does not adapt, which is given no say in the result.
    fits = [
        fit if view.name == name else replace(fit, priors=fit.priors * 1e-200)
        for view, fit in zip(views, fits, strict=True)
    ]
    initial = from_views(views, fits, given)
    space = given.inputs.space
    found = initial.scorer.blend.proba(Inputs(space.scaling.features(X)[0], space, given.inputs.landmarks))
    assert initial.view_weights[name] == pytest.approx(1)
    assert np.mean((found.argmax(axis=1) != truth)[n_labels:]) <= most_error
    assert np.mean(initial.held_out.argmax(axis=1) != given.labels.codes) <= most_error + 0.1

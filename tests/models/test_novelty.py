import numpy as np
import pytest
from sklearn.datasets import make_moons

from ecb_dask import ECBClassifier
from ecb_dask.models.novelty import SURE


@pytest.mark.parametrize("seed", range(3))
def test_rows_along_a_curve_are_not_novel_for_a_chance_gap_between_labels(seed):
    rng = np.random.default_rng(seed)
    rings, angles = rng.integers(4, size=2000), rng.uniform(0, 2 * np.pi, 2000)
    X = 0.02 * rng.normal(size=(2000, 32))
    X[:, :2] += rng.normal(rings + 1, 0.1)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    model = ECBClassifier(random_state=0, n_estimators=1).fit(X, np.where(np.arange(2000) < 100, rings, -1))
    assert np.mean(model.novelty(X) > 0.5) < 0.04


def test_no_point_along_the_middle_of_two_moons_is_unusual():
    X, truth = make_moons(600, noise=0.08, random_state=0)
    model = ECBClassifier(random_state=0, n_estimators=1).fit(X, np.where(np.arange(600) < 20, truth, -1))
    fitted = model.model_
    middles = fitted.space.scaling.features(make_moons(2000)[0])[0]
    assert np.mean(fitted.novelty.usual.novelty(middles) > SURE) < 0.01

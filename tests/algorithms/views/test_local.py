import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ecb_dask import ECBClassifier, load, save
from ecb_dask.algorithms import labelled
from ecb_dask.algorithms.views import local


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    monkeypatch.setattr(local, "MAX_BASIS", 100)
    monkeypatch.setattr(local, "CELL_LABELS", 100)
    monkeypatch.setattr(labelled, "MAX_FITTED_LABELS", 150)


def chessboard(n_rows):
    X = np.random.default_rng(0).uniform(0, 6, (n_rows, 2))
    return X, np.floor(X).sum(axis=1).astype(int) % 2


@pytest.mark.parametrize("size", [1, 4], ids=["single labels", "groups"])
def test_held_out_scores_are_those_of_a_cell_fitted_without_the_label(prepare, size):
    X, truth = chessboard(600)
    views, given = prepare(X, truth, 400, np.arange(600) // size)
    view, networks = views[-1], views[-1].scorer
    for i in range(0, given.n_judged, 15):
        row, points = given.labels.rows[i], networks.points.astype(float)
        cell = networks.cells[cdist(points[[row]], networks.centres).argmin()]
        others = cell.members[cell.members // size != row // size]
        kernel = np.exp(-cell.gamma * cdist(points[np.r_[row, others]], points[others], "sqeuclidean"))
        weights = np.linalg.solve(kernel[1:] + local.PENALTY * np.eye(len(others)), np.eye(2)[truth[others]])
        np.testing.assert_allclose(view.held_out[i], kernel[0] @ weights, atol=2e-3)


def test_labels_beyond_what_one_task_holds_still_teach(tmp_path):
    X, truth = chessboard(4000)
    few, many = (
        ECBClassifier(n_estimators=0, random_state=0).fit(X, np.where(np.arange(4000) < n, truth, -1))
        for n in (300, 3000)
    )
    errors = [np.mean(model.predict(X[3000:]) != truth[3000:]) for model in (few, many)]
    assert errors[1] < min(errors[0] / 2, 0.07)
    assert many.view_weights_["local"] > 0.9
    assert many.estimated_error_ == pytest.approx(errors[1], abs=0.025)
    save(many, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(X), many.predict_proba(X))

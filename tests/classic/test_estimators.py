import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks

from ecb_dask import (
    CBoostClassifier,
    ClusterRegClassifier,
    ConsistencyClassifier,
    HarmonicClassifier,
    LDSClassifier,
    load,
    save,
)
from ecb_dask.classic import METHODS
from ecb_dask.cli import main
from ecb_dask.errors import InputError

TRUTH = np.arange(120) % 3
X = np.random.default_rng(1).normal(8 * np.eye(3)[TRUTH])
Y = np.where(np.arange(120) < 12, TRUTH, -1)
NEW = X + np.random.default_rng(0).normal(0, 0.2, X.shape)
QUICK = [
    ClusterRegClassifier(n_updates=2),
    ClusterRegClassifier(network="mlp", n_updates=2),
    CBoostClassifier(n_estimators=2, n_centers=20),
    ConsistencyClassifier(),
    HarmonicClassifier(),
    LDSClassifier(),
]


@pytest.fixture(params=QUICK, ids=repr)
def estimator(request):
    return clone(request.param).set_params(random_state=0)


@pytest.mark.slow
@parametrize_with_checks(
    QUICK, expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 marks a row with no label"}
)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.parametrize(
    "model",
    [
        ClusterRegClassifier(n_clusters=2, width=0.2),
        ClusterRegClassifier(n_clusters=2, network="mlp", n_updates=30),
        ClusterRegClassifier(n_clusters=2, width=0.2, partition="lsc"),
        CBoostClassifier(n_clusters=2, n_estimators=10),
        CBoostClassifier(n_clusters=2, n_estimators=10, base_learner="supervised"),
        ConsistencyClassifier(),
        ConsistencyClassifier(rho=16),
        HarmonicClassifier(),
        HarmonicClassifier(rho=16),
        LDSClassifier(rho=32),
    ],
    ids=repr,
)
def test_one_label_a_moon_is_enough_for_new_rows(model):
    moons, _ = make_moons(400, noise=0.04, shuffle=False, random_state=0)
    y = np.full(400, -1)
    y[[0, 200]] = 0, 1  # each lies in the bend of the other moon
    model = clone(model).set_params(random_state=0).fit(moons, y)
    assert model.score(*make_moons(200, noise=0.04, random_state=1)) > 0.97


def test_every_form_of_input_gives_the_same_answer(estimator):
    expected = estimator.fit(X, Y).predict_proba(NEW)
    assert np.mean(expected.argmax(axis=1) == TRUTH) > 0.97
    np.testing.assert_array_equal(estimator.predict(X)[12:], estimator.transduction_[12:])
    np.testing.assert_array_equal(clone(estimator).fit(da.from_array(X, 50), Y).predict_proba(NEW), expected)
    for form in (sp.csr_array, lambda X: X * 1e6, lambda X: X + 1e6):
        assert clone(estimator).fit(form(X), Y).score(form(NEW), expected.argmax(axis=1)) > 0.97


def test_a_far_row_is_finite_and_novel(estimator):
    far = np.vstack([X[:9], [[1e7, -1e7, 0]]])
    np.testing.assert_allclose(estimator.fit(X, Y).predict_proba(far).sum(axis=1), 1, rtol=1e-5)
    assert estimator.novelty(far)[-1] > 0.99


def test_repeated_rows_and_full_labels(estimator):
    repeated = np.vstack([X, np.tile(X[50], (120, 1))])
    assert estimator.fit(repeated, np.r_[Y, [-1] * 120]).score(X, TRUTH) > 0.95
    assert estimator.fit(X, TRUTH).score(NEW, TRUTH) > 0.97


def test_missing_cells(estimator):
    holed = X.copy()
    holed[[2, 30], 1] = np.nan
    with pytest.raises(InputError, match="row 2, column 1"):
        estimator.set_params(missing="error").fit(holed, Y)
    found = estimator.set_params(missing="skip").fit(holed, Y).predict(holed)
    assert np.flatnonzero(found == -1).tolist() == [2, 30]
    assert np.mean(found == TRUTH) > 0.95
    holed[Y == 1, 0] = np.nan
    with pytest.raises(InputError, match="Every label of 1"):
        estimator.fit(holed, Y)


def test_too_many_rows_are_refused_before_any_is_read(estimator):
    def unreadable(block):
        raise AssertionError

    huge = da.zeros((3_000_000, 2)).map_blocks(unreadable, meta=np.empty((0, 0)))
    with pytest.raises(InputError, match=r"GB for 3,000,000 rows.*ECBClassifier"):
        estimator.fit(huge, np.r_[0, 1, np.full(len(huge) - 2, -1)])


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (
            QUICK[0],
            {"partition": "gk", "n_clusters": 2, "unlabelled_weight": 0.2, "n_neighbors": 3, "kappa": 1},
        ),
        (QUICK[0], {"n_centers": 9, "width": 0.2, "alpha": 2, "n_updates": 0}),
        (QUICK[1], {"n_hidden": 3, "alpha": 2}),
        (QUICK[2], {"base_learner": "supervised", "n_estimators": 1, "learning_rate": 0.1, "n_neighbors": 3}),
        (QUICK[2], {"unlabelled_weight": 0.2, "kappa": 1, "n_centers": 5}),
        (QUICK[3], {"n_neighbors": None, "width": 2, "alpha": 0.5, "rho": 4, "normalize": True}),
        (QUICK[5], {"rho": 0, "delta": 0.01, "C": 1, "metric": "cosine"}),
    ],
)
def test_each_parameter_matters_and_is_checked(model, changes):
    def answer(**change):
        return clone(model).set_params(random_state=0, **change).fit(blurred, Y).label_distributions_

    blurred = X + np.random.default_rng(0).normal(0, 2, X.shape)
    before = answer()
    for name, value in changes.items():
        assert np.abs(answer(**{name: value}) - before).max() > 1e-4, name
        with pytest.raises(InputError, match=f"{name} is -3"):
            answer(**{name: -3})


@pytest.mark.slow
def test_saved_models_predict_the_same_in_a_fresh_process(tmp_path):
    models = [*map(clone, QUICK), ClusterRegClassifier(partition=KMeans(3))]
    for number, model in enumerate(models):
        save(model.fit(X, Y), tmp_path / f"{number}.zarr")
    np.save(tmp_path / "new.npy", NEW)
    script = f"""import ecb_dask, numpy as np
models = [ecb_dask.load(f"{{n}}.zarr") for n in range({len(models)})]
np.save("found.npy", [model.predict_proba(np.load("new.npy")) for model in models])"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "found.npy"), [m.predict_proba(NEW) for m in models])
    assert load(tmp_path / "6.zarr").partition == "KMeans"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_the_command_fits_each_method(method, client, tmp_path):
    for name, values in {"X": X, "y": Y}.items():
        np.save(tmp_path / name, values)
    files = [str(tmp_path / "X.npy"), "--labels", str(tmp_path / "y.npy"), "--out", str(tmp_path / "run")]
    assert main(["fit", *files, "--method", method, "--scheduler", client.scheduler.address]) == 0
    model = load(tmp_path / "run" / "model.zarr")
    assert type(model) is METHODS[method]
    assert model.score(NEW, TRUTH) > 0.97


@pytest.mark.parametrize("method", METHODS)
def test_weak_labels_are_refused(method):
    X, y = np.eye(4), [0, 1, -1, -1]
    with pytest.raises(InputError, match="takes no weak labels or prototypes; use ECBClassifier"):
        METHODS[method]().fit(X, y, weak=[0, 1, 0, 1])

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import ecb_dask
from ecb_dask import ECBClassifier, load, save
from ecb_dask.errors import InputError

N_ROWS = 211
X, CODES = make_blobs(N_ROWS, centers=[[0, 0], [9, 9]], random_state=0)
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.array(["x", "y"])[CODES]})
Y = np.where(np.arange(N_ROWS) < 12, np.array(["007", "Größe"])[CODES], "?")
ESTIMATORS = [name for name in ecb_dask.__all__ if name[0].isupper()]


@pytest.fixture(scope="module")
def model():
    options = {"unlabelled": ["?", 0], "class_prior": {"007": 1, "Größe": 1}}
    return ECBClassifier(n_estimators=2, random_state=0, **options).fit(TABLE, Y)


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    save(model, path := tmp_path_factory.mktemp("saved") / "model.zarr")
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model.zarr")


def test_a_loaded_model_is_the_same_but_for_the_fitted_rows(model, original):
    loaded = load(original)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.classes_, model.classes_, strict=True)
    assert_array_equal(loaded.predict_proba(TABLE), model.predict_proba(TABLE))
    assert loaded.error_interval_ == model.error_interval_
    with pytest.raises(AttributeError, match=r"call predict\(X\)"):
        _ = loaded.transduction_


@pytest.mark.slow
def test_a_fresh_process_predicts_the_same_from_columns_in_another_order(model, original, tmp_path):
    TABLE[["kind", "b", "a"]].to_pickle(tmp_path / "new.pkl")
    script = (
        "import sys, ecb_dask, numpy, pandas\n"
        "numpy.save('proba', ecb_dask.load(sys.argv[1]).predict_proba(pandas.read_pickle('new.pkl')))"
    )
    subprocess.run([sys.executable, "-c", script, original], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "proba.npy"), model.predict_proba(TABLE))


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_can_be_saved(name, tmp_path):
    estimator = getattr(ecb_dask, name)()
    if "n_estimators" in estimator.get_params():
        estimator.set_params(n_estimators=2)
    save(estimator.fit(X, np.where(Y == "?", -1, CODES)), tmp_path)
    assert_array_equal(load(tmp_path).predict(X), estimator.predict(X))


def test_nothing_saved_is_as_long_as_the_data(original):
    shapes = [shape for _, _, shape in zarr.open_group(original).attrs["arrays"].values()]
    assert shapes
    assert all(N_ROWS not in shape for shape in shapes)


def test_a_url_works_as_a_path_does(model):
    for _ in range(2):
        save(model, "memory://models/first.zarr")
    assert_array_equal(load("memory://models/first.zarr").predict(TABLE), model.predict(TABLE))


def chunk(path):
    return next(path.glob("float32-*/c/0"))


def rewrite(path, change):
    document = json.loads((path / "zarr.json").read_text())
    change(document["attributes"])
    (path / "zarr.json").write_text(json.dumps(document))


DAMAGE = {
    "lost chunk": lambda path: chunk(path).unlink(),
    "cut chunk": lambda path: chunk(path).write_bytes(chunk(path).read_bytes()[:40]),
    "empty chunk": lambda path: chunk(path).write_bytes(b""),
    "lost array": lambda path: shutil.rmtree(chunk(path).parents[1]),
    "cut array metadata": lambda path: (chunk(path).parents[1] / "zarr.json").write_text("{"),
    "cut metadata": lambda path: (path / "zarr.json").write_text('{"attributes": '),
    "lost metadata": lambda path: (path / "zarr.json").unlink(),
    "edited model": lambda path: rewrite(path, lambda attrs: attrs["model"]["dict"].pop()),
    "no version": lambda path: rewrite(path, lambda attrs: attrs.pop("format_version")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_model_is_refused(path, damage):
    DAMAGE[damage](path)
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_a_later_format_asks_for_an_upgrade(path):
    zarr.open_group(path).attrs["format_version"] = 2
    with pytest.raises(InputError, match=r"format version 2.*upgrade"):
        load(path)


def test_loading_from_nowhere_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="There is no model at"):
        load(tmp_path / "absent")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["notes.txt", "data.zarr", "data.zarr/X", "."])
def test_nothing_but_a_model_is_overwritten(model, tmp_path, target):
    (tmp_path / "notes.txt").write_text("mine")
    zarr.create_group(tmp_path / "data.zarr").create_array("X", data=X)
    before = {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}
    with pytest.raises(InputError, match="not a saved model"):
        save(model, tmp_path / target)
    assert {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")} == before


def test_a_failed_save_leaves_the_old_model_and_blocks_no_later_one(model, path, tmp_path, monkeypatch):
    other = clone(model).set_params(random_state=1).fit(TABLE, Y)
    n_files = len(list(path.iterdir()))
    create = zarr.Group.create_array

    def fill_disk(*arguments, **options):
        create(*arguments, **options)
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(zarr.Group, "create_array", fill_disk)
        for target in path, tmp_path / "new":
            with pytest.raises(OSError, match="No space"):
                save(other, target)
    assert_array_equal(load(path).predict_proba(TABLE), model.predict_proba(TABLE))
    with pytest.raises(InputError, match="did not finish"):
        load(tmp_path / "new")
    for target in path, tmp_path / "new":
        save(other, target)
        assert load(target).random_state == 1
        assert len(list(target.iterdir())) == n_files


def test_only_our_fitted_estimators_are_saved(tmp_path):
    with pytest.raises(NotFittedError):
        save(ECBClassifier(), tmp_path)
    with pytest.raises(InputError, match="not a LogisticRegression"):
        save(LogisticRegression(), tmp_path)

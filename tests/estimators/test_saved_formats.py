"""Models that each format version wrote must keep opening, with the same answers. Never rewrite `saved/`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ecb_dask

SAVED = Path(__file__).with_name("saved")


@pytest.fixture(scope="module")
def version_1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version-1")
    shutil.unpack_archive(SAVED / "version-1.zip", folder)
    return folder


@pytest.mark.parametrize(
    "name", ["auto", "forest", "lsc", "clusterreg", "mlp", "cboost", "consistency", "harmonic", "lds"]
)
def test_a_model_of_version_1_gives_its_answers(version_1, name):
    model, X = ecb_dask.load(version_1 / f"{name}.zarr"), np.load(version_1 / "X.npy")
    np.testing.assert_allclose(model.predict_proba(X), np.load(version_1 / f"{name}.npy"), atol=2e-3)

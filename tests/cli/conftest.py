import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import zarr
from sklearn.datasets import make_blobs

from ecb_dask.cli import main

QUICK = [
    "--set",
    "structure=lsc",
    "--set",
    "n_estimators=7",
    "--set",
    "n_landmarks=40",
    "--set",
    "sample_size=200",
]


class Ended(NamedTuple):
    code: int
    out: str
    err: str


class Blobs:
    """Three blobs in three blocks of rows, with labels in the first two blobs."""

    def __init__(self, folder):
        self.X, self.y = make_blobs(9000, centers=[[0, 0, 0], [9, 0, 0], [0, 40, 0]], random_state=0)
        self.data, self.labels, self.run = folder / "X.zarr", folder / "labels.csv", folder / "run"
        self.rows = np.flatnonzero(self.y < 2)[:10]

    def write_labels(self, path, rows):
        path.write_text("row,label\n" + "".join(f"{row},{'abc'[self.y[row]]}\n" for row in rows))
        return path

    def command(self, out, *more):
        """Later words win over earlier ones, or add to them."""
        where = [] if {"--scheduler", "--workers"} & set(more) else ["--workers", 0]
        return list(
            map(str, ["fit", self.data, "--labels", self.labels, "--out", out, *QUICK, *where, *more])
        )

    @staticmethod
    def summary(run):
        return json.loads((run / "summary.json").read_text())

    @staticmethod
    def reused(run):
        return {name for name, stage in Blobs.summary(run)["stages"].items() if stage["reused"]}

    @staticmethod
    def read(run, name="proba"):
        group = zarr.open_group(Path(run, "predictions.zarr"), mode="r")
        assert group.attrs["complete"]
        return group[name][...]

    def assert_unbroken(self, run):
        np.testing.assert_array_equal(self.read(run), self.read(self.run))


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    """With a finished run in `blobs.run`, which tests leave as it is."""
    blobs = Blobs(tmp_path_factory.mktemp("blobs"))
    zarr.create_array(blobs.data, data=blobs.X, chunks=(3000, 3))
    blobs.write_labels(blobs.labels, blobs.rows)
    assert main(blobs.command(blobs.run, "--quiet")) == 0
    return blobs


@pytest.fixture
def finished(blobs, tmp_path):
    """A copy of the finished run."""
    return shutil.copytree(blobs.run, tmp_path / "run")


@pytest.fixture
def command(capsys):
    def run(*words):
        capsys.readouterr()
        return Ended(main(list(map(str, words))), *capsys.readouterr())

    return run


@pytest.fixture
def refused(command):
    """The one line that bad input ends with."""

    def run(*words):
        code, out, err = command(*words)
        assert (code, out, len(err.splitlines())) == (2, "", 1), err
        return err

    return run

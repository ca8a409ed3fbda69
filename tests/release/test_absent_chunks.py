"""Up to version 0.2.0, rows in zarr's absent chunks held the fill value. Such a run still knows its data."""

import json

import anndata
import numpy as np
import pytest
import xarray as xr
import zarr

from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.same_data import _block_checksum, _total
from ecb_dask.workflow.summary import summary_checksum

QUICK = "--set", "structure=lsc", "--set", "n_estimators=0", "--set", "n_landmarks=15", "--quiet"


def write(kind, X):
    """Returns the array, whose third chunk is rows 40 to 59."""
    if kind == "cube":
        cube = xr.Dataset({"X": (("y", "x", "band"), X.reshape(10, 10, 3))})
        cube.to_zarr("data.zarr", encoding={"X": {"chunks": (2, 10, 3), "fill_value": 0}}, consolidated=False)
    elif kind == "cells":
        anndata.AnnData(X).write_zarr("data.zarr", chunks=(20, 3))
    else:
        zarr.open_group("data.zarr").create_array("X", data=X, chunks=(20, 3))
    return zarr.open_array("data.zarr/X")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["matrix", "cells", "cube"])
def test_an_earlier_run_knows_its_data(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32) + np.arange(100)[:, None] % 2 * 6
    X[40:60] = 0
    array = write(kind, X)
    np.save("labels.npy", np.where(np.arange(100) < 8, np.arange(100) % 2, -1))
    assert main(["fit", "data.zarr", "--labels", "labels.npy", "--out", "run", *QUICK]) == 0
    summary = Run("run").summary
    assert summary["n_unanswered"] == 20
    assert Run("run").dataset().rows.n_rows == 100

    del summary["record"]
    summary["inputs"]["checksum"] = _total([_block_checksum(X, 0)])
    (tmp_path / "run/summary.json").write_text(json.dumps(summary | {"checksum": summary_checksum(summary)}))
    assert Run("run").dataset().rows.n_rows == 100
    array[-1] = 1
    with pytest.raises(InputError, match="has changed"):
        Run("run").dataset()

"""Each format through `ecb fit` and `ecb export`, on worker processes and in S3."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import scipy.sparse as sp
import xarray as xr

from ecb_dask import ECBClassifier
from ecb_dask.cli import main
from ecb_dask.io.data.readers import open_data
from ecb_dask.kernels.arrays import dense
from tests.io.reading import read_labels

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Consolidated")]

QUICK = ["--quiet", "--seed", "3", "--set", "n_estimators=3", "--set", "n_landmarks=40"]
BY_PIXEL = ["--set", "spatial=false"]  # a cube then gives the answers of its matrix
SECRET = "not-to-be-recorded"  # as the fixture `s3` sets it
FITS = {}


def in_memory(sample):
    """Every sample has the same numbers, dense or sparse, in one of two types."""
    if (kind := (sp.issparse(sample.X), sample.X.dtype)) not in FITS:
        # Files stay sparse however full they are, and a dense copy would round differently.
        with patch("ecb_dask.blocks.rows.FULL_SHARE", 2):
            FITS[kind] = ECBClassifier(n_estimators=3, n_landmarks=40, random_state=3).fit(sample.X, sample.y)
    return FITS[kind]


def assert_agrees(sample, run, file):
    assert main(["export", str(run), "--out", str(file)]) == 0
    exported, model = pd.read_csv(file), in_memory(sample)
    np.testing.assert_array_equal(exported["label"], model.transduction_)
    np.testing.assert_allclose(exported["confidence"], model.label_distributions_.max(axis=1), atol=1e-4)
    assert exported.iloc[:, 0].tolist() == (sample.ids or list(range(len(sample.y))))


def ecb(*arguments):
    """The command itself, in a new process."""
    command = [Path(sys.executable).with_name("ecb"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def on_cluster(client):
    return [*QUICK, "--scheduler", client.scheduler.address]


def test_a_fit_on_workers_agrees_with_one_in_memory(sample, on_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(sample.data).parent)  # not where the workers were started
    monkeypatch.setattr("ecb_dask.io.data.readers.streams.WHOLE_BYTES", 8000)
    flags = [Path(sample.data).name, *sample.flags[1:], *BY_PIXEL]
    assert main(["fit", *flags, "--out", str(tmp_path / "run"), *on_cluster]) == 0
    assert_agrees(sample, tmp_path / "run", tmp_path / "out.csv")
    assert not list(tmp_path.rglob("*.done")), "the unpacked copy is removed"


@pytest.mark.parametrize("sample", ["h5ad-csr"], indirect=True)
def test_an_h5ad_under_two_workers_of_its_own(sample, tmp_path):
    ecb("fit", *sample.flags, "--out", tmp_path / "run", "--workers", "2", *QUICK)
    assert_agrees(sample, tmp_path / "run", tmp_path / "out.csv")
    ids = xr.open_zarr(tmp_path / "run/predictions.zarr")["id"].values
    assert ids.tolist() == anndata.read_h5ad(sample.data).obs_names.tolist()


def test_shards_with_an_empty_one_and_a_null_vector(on_cluster, tmp_path, capsys):
    rng = np.random.default_rng(0)
    ids, truth = rng.permutation(440) + 10**18, rng.integers(2, size=440)
    vectors = [*(rng.normal(size=(440, 3)) + 12 * truth[:, None])]
    vectors[100] = None
    table = pa.table({"key": ids, "vector": pa.array(vectors, pa.list_(pa.float32()))})
    for i, shard in enumerate([table[:0], *(table[40 * n : 40 * n + 40] for n in range(11))]):
        pq.write_table(shard, tmp_path / f"part-{i}.parquet")
    pd.DataFrame({"key": ids, "label": truth})[::22].to_csv(tmp_path / "labels.csv", index=False)
    fit = ["fit", str(tmp_path), "--id", "key", "--labels", f"{tmp_path}/labels.csv", *on_cluster]

    assert main([*fit, "--out", f"{tmp_path}/run", "--set", "missing=error"]) == 2
    assert "ow 100" in capsys.readouterr().err
    assert main([*fit, "--out", f"{tmp_path}/run"]) == 0
    assert main(["export", f"{tmp_path}/run", "--out", f"{tmp_path}/out.parquet"]) == 0
    answers = pd.read_parquet(tmp_path / "out.parquet").set_index("id")["label"]
    assert answers.fillna(-1)[ids].tolist() == np.where(np.arange(440) == 100, -1, truth).tolist()


@pytest.mark.parametrize(("suffix", "settings"), [("zarr", []), ("tif", ["--set", "missing=impute"])])
def test_a_cube_with_no_data_becomes_a_map(cube_of, suffix, settings, on_cluster, tmp_path):
    truth = np.tile(np.arange(60) // 20, (40, 1))
    bands = 1000 * (truth == np.arange(3)[:, None, None]) + np.random.default_rng(0).normal(
        0, 30, (3, 40, 60)
    )
    bands[:, :5, :8], cover = -9999, np.full((1, 40, 60), 255, "uint8")
    cover[0, 2::9, 3::11] = truth[2::9, 3::11]
    cube, data = cube_of(bands.astype("int16"), nodata=-9999), f"{tmp_path}/cube.{suffix}"
    if suffix == "tif":
        cube.rio.to_raster(data, tiled=True, blockxsize=16, blockysize=16)
    else:
        cube.rename("light").chunk(y=16, x=16).to_zarr(data)
    cube_of(cover, nodata=255).rio.to_raster(labels := f"{tmp_path}/labels.tif")
    assert main(["fit", data, "--labels", labels, "--out", f"{tmp_path}/run", *settings, *on_cluster]) == 0
    assert main(["export", f"{tmp_path}/run", "--out", f"{tmp_path}/map.tif"]) == 0

    truth[:5, :8] = -1  # even where a label was given
    label = xr.open_zarr(tmp_path / "run/predictions.zarr")["label"]
    xr.testing.assert_equal(label, cube[0].copy(data=truth))
    with rasterio.open(tmp_path / "map.tif") as raster:
        np.testing.assert_array_equal(raster.read(1), truth)
        assert (raster.crs, label.rio.crs, raster.transform) == (
            cube.rio.crs,
            cube.rio.crs,
            cube.rio.transform(),
        )


@cache
def upload(s3, folder):
    s3.put(f"{folder}/", f"bucket/{folder.name}/", recursive=True)
    return f"s3://bucket/{folder.name}"


def in_s3(s3, sample, words):
    folder = Path(sample.data).parent
    return [word.replace(str(folder), upload(s3, folder)) for word in words]


def test_each_format_is_read_from_s3(sample, s3, matrix):
    data, labels = in_s3(s3, sample, [sample.data, sample.labels])
    dataset = open_data(data, sample.features, labels=[labels])
    assert dataset.rows.fingerprint
    np.testing.assert_array_equal(dense(matrix(dataset)), dense(sample.X))
    np.testing.assert_array_equal(read_labels([labels], dataset)[0].rows, np.flatnonzero(sample.y >= 0))


@pytest.mark.parametrize("sample", ["parquet-vectors"], indirect=True)
def test_a_run_from_s3_to_s3_records_no_credentials(sample, s3, tmp_path, capsys):
    fit = ["fit", *in_s3(s3, sample, sample.flags), "--out", "s3://bucket/run", *QUICK]
    assert SECRET not in ecb(*fit, "--workers", "2")
    assert_agrees(sample, "s3://bucket/run", tmp_path / "out.csv")
    assert not any(
        SECRET.encode() in content
        for content in s3.cat("bucket/run", recursive=True, on_error="omit").values()
    )

    assert main([*fit, "--workers", "0"]) == 0
    assert json.loads(s3.cat("bucket/run/summary.json"))["stages"]["predict"]["reused"]
    assert main(["ingest", fit[1], "--out", "s3://bucket/data.zarr", "--workers", "0"]) == 0
    assert (
        main(
            [
                "predict",
                "s3://bucket/run",
                "s3://bucket/data.zarr",
                "--out",
                "s3://bucket/new",
                "--workers",
                "0",
            ]
        )
        == 0
    )
    assert main(["export", "s3://bucket/new", "--out", "s3://bucket/new.parquet"]) == 0
    labels = pd.read_parquet("bucket/new.parquet", filesystem=s3)["label"]
    np.testing.assert_array_equal(labels, in_memory(sample).predict(sample.X))


def test_a_bucket_that_is_not_there_is_bad_input(s3, capsys):
    assert main(["fit", "s3://absent/X.zarr", "--labels", "y", "--dry-run"]) == 2
    assert "s3://absent/X.zarr" in capsys.readouterr().err

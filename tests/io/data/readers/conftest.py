"""The same numbers and labels in every format, each written by the format's own library."""

import os
import subprocess
import sys
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import s3fs
import scipy.sparse as sp
import zarr

from ecb_dask.blocks import Executor
from ecb_dask.kernels.arrays import stack_rows

HEIGHT, WIDTH, BANDS = 20, 30, 4


@dataclass
class Sample:
    """What was written, and the flags that read it."""

    X: object
    y: np.ndarray
    data: str = ""
    labels: str = ""
    features: list = field(default_factory=list)
    ids: list | None = None

    @property
    def flags(self):
        return [
            self.data,
            "--labels",
            self.labels,
            *(["--features", *self.features] if self.features else []),
        ]


def blobs():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=HEIGHT * WIDTH)
    # Sixteenths are exact in text and in binary, and the zeros make sparse formats sparse.
    X = np.maximum(
        np.round(16 * (3 * np.eye(3, BANDS)[truth] + rng.normal(size=(len(truth), BANDS)))) / 16, 0
    )
    return X.astype("f4"), np.where(np.arange(len(truth)) % 20 == 0, truth, -1)


def frame_of(sample):
    sample.ids = [f"r{i:04}" for i in range(len(sample.y))]
    label = pd.array(np.where(sample.y < 0, None, sample.y), "Int64")
    return pd.DataFrame(sample.X, columns=list("abcd")).assign(id=sample.ids, kind=label)


def write_zarr(sample, folder, **layout):
    sample.data, sample.labels = f"{folder}/X.zarr", f"{folder}/y.zarr"
    zarr.create_array(sample.data, data=sample.X, chunks=(70, 3), **layout)
    zarr.create_array(sample.labels, data=sample.y, chunks=(110,))


def write_zarr_group(sample, folder):
    sample.data, sample.labels = f"{folder}/data.zarr", "y"
    group = zarr.create_group(sample.data)
    group.create_array("X", data=sample.X)
    group.create_array("y", data=sample.y)


def write_npy(sample, folder, order="C"):
    sample.data, sample.labels = f"{folder}/X.npy", f"{folder}/y.npy"
    np.save(sample.data, np.asarray(sample.X, order=order))
    np.save(sample.labels, sample.y)


def write_anndata(sample, folder, suffix="h5ad", kind=np.asarray, place=None):
    import anndata

    obs = frame_of(sample).set_index("id")[["kind"]].rename_axis(None).astype("category")
    obs["kind"] = obs["kind"].cat.rename_categories(np.arange(3))
    cells = anndata.AnnData(kind(sample.X * (place is None)), obs)
    if place:
        getattr(cells, place)["own"], sample.features = kind(sample.X), [f"{place}/own"]
    sample.X = sample.X if kind is np.asarray else sp.csr_array(sample.X)
    sample.data, sample.labels = f"{folder}/cells.{suffix}", "kind"
    cells.write_h5ad(sample.data) if suffix == "h5ad" else cells.write_zarr(sample.data)


def write_parquet(sample, folder):
    sample.data, sample.labels = f"{folder}/table.parquet", "kind"
    frame_of(sample).to_parquet(sample.data, row_group_size=170)


def write_vector_shards(sample, folder):
    sample.data, sample.labels = f"{folder}/shards", f"{folder}/labels.csv"
    frame = frame_of(sample)
    frame.dropna().rename(columns={"kind": "label"})[["id", "label"]].to_csv(sample.labels, index=False)
    (folder / "shards").mkdir()
    vectors = frame[["id", "a"]].assign(vector=list(sample.X))
    for i in range(12):
        vectors[50 * i : 50 * i + 50].to_parquet(f"{sample.data}/part.{i}.parquet", index=False)


def write_text(sample, folder, suffix="csv", sep=","):
    sample.data, sample.labels = f"{folder}/table.{suffix}", "kind"
    frame_of(sample).to_csv(sample.data, sep=sep, index=False)
    sample.X = sample.X.astype("f8")  # as text is parsed


def write_svmlight(sample, folder):
    from sklearn.datasets import dump_svmlight_file

    sample.data, sample.labels = f"{folder}/data.svm", "label"
    dump_svmlight_file(sample.X, sample.y, sample.data, zero_based=False)
    sample.X = sp.csr_array(sample.X, dtype="f8")


def as_cube(bands, nodata=None):
    import rioxarray  # noqa: F401
    import xarray as xr

    _, height, width = bands.shape
    coords = {"y": 5_000_000 - 10.0 * np.arange(height), "x": 400_000 + 10.0 * np.arange(width)}
    cube = xr.DataArray(bands, dims=("band", "y", "x"), coords=coords).rio.write_crs("EPSG:32633")
    return cube if nodata is None else cube.rio.write_nodata(nodata)


def write_cube(sample, folder, suffix):
    cube = as_cube(sample.X.T.reshape(BANDS, HEIGHT, WIDTH))
    labels = as_cube(sample.y.reshape(1, HEIGHT, WIDTH).astype("uint8"), nodata=255)
    sample.data, sample.labels = (
        f"{folder}/cube.{suffix}",
        f"{folder}/labels.tif" if suffix == "tif" else "cover",
    )
    if suffix == "tif":
        cube.rio.to_raster(sample.data, tiled=True, blockxsize=16, blockysize=16)
        labels.rio.to_raster(sample.labels)
    else:
        cube.to_dataset(name="light").assign(cover=labels[0]).chunk(y=7, x=16).to_zarr(sample.data)


FORMATS = {
    "zarr2": (write_zarr, {"zarr_format": 2}),
    "zarr3": (write_zarr, {}),
    "zarr-sharded": (write_zarr, {"shards": (210, 6)}),
    "zarr-group": (write_zarr_group, {}),
    "npy": (write_npy, {}),
    "npy-fortran": (write_npy, {"order": "F"}),
    "h5ad": (write_anndata, {}),
    "h5ad-csr": (write_anndata, {"kind": sp.csr_matrix}),
    "h5ad-csc": (write_anndata, {"kind": sp.csc_matrix}),
    "h5ad-obsm": (write_anndata, {"place": "obsm"}),
    "anndata-zarr": (write_anndata, {"suffix": "zarr"}),
    "anndata-zarr-layer": (write_anndata, {"suffix": "zarr", "kind": sp.csr_matrix, "place": "layers"}),
    "anndata-zarr-csc": (write_anndata, {"suffix": "zarr", "kind": sp.csc_matrix}),
    "parquet": (write_parquet, {}),
    "parquet-vectors": (write_vector_shards, {}),
    "csv": (write_text, {}),
    "tsv-gz": (write_text, {"suffix": "tsv.gz", "sep": "\t"}),
    "svmlight": (write_svmlight, {}),
    "geotiff": (write_cube, {"suffix": "tif"}),
    "zarr-cube": (write_cube, {"suffix": "zarr"}),
}


@pytest.fixture(scope="session", params=FORMATS)
def sample(request, tmp_path_factory):
    made, (write, options) = Sample(*blobs()), FORMATS[request.param]
    with warnings.catch_warnings(action="ignore"):
        write(made, tmp_path_factory.mktemp(request.param), **options)
    return made


@pytest.fixture
def cube_of():
    return as_cube


@pytest.fixture
def matrix():
    """A data set's rows, as a pass sees them."""
    return lambda dataset: stack_rows(Executor().compute(dataset.rows.map("test", lambda block, _: block)))


@pytest.fixture
def unpack_everything(monkeypatch):
    """Tiny files take the way of huge ones."""
    monkeypatch.setattr("ecb_dask.io.data.readers.streams.WHOLE_BYTES", 0)
    monkeypatch.setattr("ecb_dask.io.data.readers.streams.BATCH_VALUES", 200)
    monkeypatch.setattr("ecb_dask.io.data.readers.anndata.BATCH_VALUES", 200)
    monkeypatch.setattr("ecb_dask.blocks.rows.MAX_BLOCK_ROWS", 128)


MOCK = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def s3():
    """moto on loopback, named in the environment as a user would name their own store.

    It has its own process, as rasterio holds the GIL while GDAL waits for an answer.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen([sys.executable, "-c", MOCK], **pipes) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        host = f"127.0.0.1:{int(server.stdout.readline())}"
        environment = {
            "AWS_ENDPOINT_URL": f"http://{host}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "not-to-be-recorded",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
            # GDAL's own settings keep it on loopback, but find nothing unless the reader corrects them.
            "AWS_S3_ENDPOINT": f"{host}/unused",
            "AWS_HTTPS": "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
        }
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        store = s3fs.S3FileSystem(endpoint_url=environment["AWS_ENDPOINT_URL"], use_listings_cache=False)
        store.makedirs("bucket")
        yield store
        s3fs.S3FileSystem.clear_instance_cache()
        server.kill()

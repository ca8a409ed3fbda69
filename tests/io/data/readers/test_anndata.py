import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.readers import open_data
from tests.io.reading import read_labels

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:Observation names")


@pytest.fixture
def cells():
    obs = pd.DataFrame({"type": ["T", None, "B"], "n": pd.array([1, 2, None], "Int64")}, index=list("xyz"))
    return anndata.AnnData(sp.csr_matrix(np.arange(9.0).reshape(3, 3)), obs, pd.DataFrame(index=list("abc")))


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix])
def test_genes_are_matched_by_name(cells, kind, tmp_path, matrix):
    cells[:, ["c", "a"]].copy().write_h5ad(fitted := tmp_path / "fitted.h5ad")
    cells.X = kind(cells.X)
    cells.write_h5ad(new := tmp_path / "new.h5ad")
    found = matrix(open_data(new, like=open_data(fitted).encoding))
    np.testing.assert_array_equal(found.toarray(), [[2, 0], [5, 3], [8, 6]])
    with pytest.raises(InputError, match="lacks 1 of the 3"):
        open_data(fitted, like=open_data(new).encoding)


@pytest.mark.parametrize(
    ("name", "rows", "classes"), [("obs/type", [0, 2], ["B", "T"]), ("n", [0, 1], [1, 2])]
)
def test_obs_columns_are_labels(cells, tmp_path, name, rows, classes):
    cells.write_h5ad(tmp_path / "a.h5ad")
    labels, _ = read_labels([name], open_data(tmp_path / "a.h5ad"))
    assert (labels.rows.tolist(), labels.classes.tolist()) == (rows, classes)


def test_a_labelled_barcode_on_two_rows_names_both(cells, tmp_path):
    cells.obs_names = list("xyx")
    cells.write_h5ad(tmp_path / "a.h5ad")
    (tmp_path / "labels.csv").write_text("barcode,label\ny,B\nx,T\n")
    with pytest.raises(InputError, match=r"line 3 .* 'x' is on rows 0 and 2"):
        read_labels([f"{tmp_path}/labels.csv"], open_data(tmp_path / "a.h5ad"))


def test_raw_counts_and_a_frame_in_obsm(cells, tmp_path, matrix):
    cells.raw, cells.obsm["scores"] = cells, pd.DataFrame({"p": [1.0, 2, 3]}, index=cells.obs_names)
    cells[:, :1].copy().write_h5ad(path := tmp_path / "a.h5ad")
    assert open_data(path, ["raw/X"]).rows.feature_names == ("a", "b", "c")
    np.testing.assert_array_equal(matrix(open_data(path, like_features=["obsm/scores"])), [[1], [2], [3]])
    with pytest.raises(InputError, match="choose from 'X', 'raw/X', 'obsm/scores'"):
        open_data(path, ["obsm/X_pca"])


def test_a_lost_chunk_is_refused(cells, tmp_path):
    cells.write_zarr(tmp_path / "a.zarr")
    shutil.move(tmp_path / "a.zarr/X/data/0", tmp_path)
    with pytest.raises(InputError, match="missing"):
        open_data(tmp_path / "a.zarr")


def test_cells_in_a_lost_chunk_of_a_dense_matrix_are_missing(cells, tmp_path, matrix):
    cells.X = cells.X.toarray()
    cells.write_zarr(tmp_path / "a.zarr", chunks=(1, 3))
    next(
        file for file in (tmp_path / "a.zarr/X").rglob("*") if file.match("1.0") or file.match("1/0")
    ).unlink()
    with pytest.warns(InputWarning, match="missing"):
        found = matrix(open_data(tmp_path / "a.zarr"))
    np.testing.assert_array_equal(found, [[0, 1, 2], [np.nan] * 3, [6, 7, 8]])


def test_frames_that_are_not_plain_numbers_or_are_newer_are_refused_by_name(cells, tmp_path):
    cells.obsm["notes"] = pd.DataFrame({"p": 1.0, "site": pd.Categorical(list("nns"))}, cells.obs_names)
    cells.write_h5ad(path := tmp_path / "a.h5ad")
    with pytest.raises(InputError, match="'site' of obsm/notes is not plain numbers"):
        open_data(path, ["obsm/notes"])
    with h5py.File(path, "r+") as file:
        file["obs"].attrs["encoding-version"] = "0.3.0"
        del file["obs"].attrs["_index"], file["obs"].attrs["column-order"]
    with pytest.raises(InputError, match=r"dataframe encoding 0\.3"):
        open_data(path)


@pytest.mark.parametrize("texts", ["obs/_index", "var/_index", "obs/type/categories"])
def test_a_damaged_string_is_refused_before_memory_is_set_aside(cells, tmp_path, texts):
    cells.obs["type"] = cells.obs["type"].astype("category")
    cells.write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path) as root:
        offset = (root[texts] if hasattr(root[texts], "shape") else root[texts]["values"]).id.get_offset()
    with open(path, "r+b") as file:
        file.seek(offset + 16)
        file.write((2**24).to_bytes(4, "little"))
    with pytest.raises(InputError, match=r"a\.h5ad .* longer than the file"):
        [column.read(0, 3) for column in open_data(path).columns.values()]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kept", [3, 40, -1])
def test_a_blosc_chunk_that_is_cut_short_is_refused(tmp_path, matrix, sparse, kept):
    X = np.random.default_rng(0).random((30, 4), np.float32)
    with anndata.settings.override(zarr_write_format=2):
        anndata.AnnData(sp.csr_matrix(X) if sparse else X).write_zarr(tmp_path / "a.zarr")
    chunk = tmp_path / "a.zarr/X" / ("data/0" if sparse else "0.0")
    chunk.write_bytes(chunk.read_bytes()[:kept])
    with pytest.raises(InputError, match="is cut short"):
        matrix(open_data(tmp_path / "a.zarr"))


def test_plain_bytes_that_start_as_blosc_does_are_read(tmp_path, matrix):
    X = np.tile(np.uint8([2, 1, 3, 3]), (8, 1))
    zarr.create_array(tmp_path / "a.zarr", data=X, compressors=None)
    assert (matrix(open_data(tmp_path / "a.zarr")) == X).all()

import os
import warnings

import anndata
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.in_python import as_rows, encoded_rows, row_values
from ecb_dask.io.labels.classes import given_labels
from ecb_dask.kernels.arrays import dense, stack_rows

X = np.arange(1.0, 61.0).reshape(20, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
TABLE = pd.DataFrame({"size": [1.5, 2, 3, 4], "colour": ["red", "blue", "red", "green"]})


def read(rows):
    return stack_rows(Executor().compute(rows.map("read", lambda block, _: block)))


HOLDERS = {
    "numpy": lambda: X,
    "lists": X.tolist,
    "objects": lambda: X.astype(object),
    "csc": lambda: sp.csc_matrix(X),
    "coo": lambda: sp.coo_array(X),
    "pandas": lambda: FRAME,
    "nullable pandas": FRAME.convert_dtypes,
    "sparse pandas": lambda: FRAME.astype(pd.SparseDtype(float, 0)),
    "partly sparse pandas": lambda: FRAME.astype({"b": pd.SparseDtype(float, 0)}),
    "sparse anndata": lambda: anndata.AnnData(sp.csr_matrix(X)),
    "arrow": lambda: pa.table(FRAME),
    "vectors": lambda: pd.DataFrame({"embedding": list(X)}),
    "xarray": lambda: xr.DataArray(X),
    "xarray dataset": lambda: FRAME.to_xarray(),
    "lazy dask": lambda: da.from_array(X, ((7, 0, 1, 12), (1, 2))),
    "lazy sparse dask": lambda: da.from_array(X, 6).map_blocks(sp.csr_matrix),
    "lazy unknown chunks": lambda: da.from_array(X, 6)[da.from_array(X, 6)[:, 0] > 0],
    "lazy frame": lambda: dd.from_pandas(FRAME, 3),
    "lazy xarray": lambda: xr.DataArray(X).chunk(4),
    "lazy zarr": lambda: zarr.create_array({}, data=X, chunks=(3, 2)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_numbers(holder, monkeypatch):
    monkeypatch.setattr("ecb_dask.blocks.rows.FULL_SHARE", 2)  # or this full matrix would be made dense
    rows = as_rows(HOLDERS[holder]())
    assert_array_equal(dense(read(rows)), X)
    assert rows.in_memory != holder.startswith("lazy")
    assert sp.issparse(read(rows)) == rows.sparse == ("sparse" in holder or holder in ("csc", "coo"))


def test_an_array_in_memory_is_not_copied():
    pixels = X.astype(np.uint8)
    assert np.shares_memory(read(as_rows(pixels)), pixels)


def test_masked_cells_are_missing():
    assert np.isnan(read(as_rows(np.ma.masked_equal(X.astype(int), 5)))).nonzero() == (1, 1)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (X[:, 0], "Expected 2D array, got 1D array instead. Reshape"),
        (da.ones(5), "1-dimensional"),
        ("data.zarr", "give the array itself"),
        (X[:0], "0 sample"),
        (FRAME[:0], "0 rows"),
        (FRAME[[]], "no columns"),
        (np.array([["a", "b"]]), "strings"),
        (sp.csr_array((2, 2_000_001)), "2,000,001 features, and the limit is 2,000,000"),
        (pd.DataFrame({"key": [f"cell {i}" for i in range(1001)]}), "'key' has 1,001 categories"),
        (pd.DataFrame({"age": [*map(str, range(30)), "old"]}), "'age' holds numbers, but also 'old'"),
        (pd.DataFrame({"v": [[1, 2], [1, 2, 3]]}), "'v' should hold 2 numbers on each row: one has 3"),
    ],
)
def test_bad_data_gets_one_line_with_the_cause(bad, message):
    with pytest.raises(InputError, match=message) as caught:
        as_rows(bad)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("table", [TABLE, TABLE.astype({"colour": "category"}), dd.from_pandas(TABLE, 3)])
def test_categories_become_one_feature_each(table):
    rows = as_rows(table)
    assert rows.feature_names == ("size", "colour=blue", "colour=green", "colour=red")
    assert_array_equal(read(rows), [[1.5, 0, 0, 1], [2, 1, 0, 0], [3, 0, 0, 1], [4, 0, 1, 0]])


@pytest.mark.parametrize("hold", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)])
def test_new_data_gets_the_fitted_encoding_by_name(hold):
    new = pd.DataFrame({"note": list("xyz"), "colour": ["red", "pink", None], "size": [1, 2, 3]})
    rows = as_rows(hold(new), like=encoded_rows(TABLE)[1])
    assert_array_equal(read(rows), [[1, 0, 0, 1], [2, 0, 0, 0], [3, np.nan, np.nan, np.nan]])


def test_sentences_are_refused():
    with pytest.raises(InputError, match=r"'note' holds sentences.*embed"):
        as_rows(pd.DataFrame({"note": [f"this is note number {i}" for i in range(30)]}))


def test_missing_and_repeated_columns_are_named():
    encoding = encoded_rows(FRAME)[1]
    with pytest.raises(InputError, match=r"lacks 2 of the 3 fitted columns \('a', 'c'\)"):
        as_rows(FRAME[["b"]], like=encoding)
    with pytest.raises(InputError, match="Several columns are named 'a'"):
        as_rows(FRAME[["a", "a", "b", "c"]], like=encoding)


def test_measurements_held_as_text_are_numbers_and_codes_are_categories():
    table = pd.DataFrame({"weight": np.arange(30) + 0.5, "postcode": np.arange(30) % 29}).astype(str)
    features = read(as_rows(table))
    assert_array_equal(features[:, 0], np.arange(30) + 0.5)
    assert features.shape == (30, 30)


def test_dates_flags_and_empty_cells_become_numbers():
    table = pd.DataFrame(
        {
            "when": pd.to_datetime(["1970-01-02", None]),
            "wait": pd.to_timedelta([1, 2], "min"),
            "flag": pd.array([True, None]),
            "count": pd.array([None, 3]),
            "vector": [[1, 2], None],
        }
    )
    expected = [[86400, 60, 1, np.nan, 1, 2], [np.nan, 120, np.nan, 3, np.nan, np.nan]]
    assert_array_equal(read(as_rows(table)), expected)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_cube_and_its_raster_of_labels_line_up(lazy):
    values = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    coords = {"band": ["red", "green", "blue"], "y": [30.0, 20, 10, 0], "x": np.arange(5.0)}
    cube = xr.DataArray(values, coords, attrs={"_FillValue": 7})
    raster = xr.full_like(cube[0], 255, np.uint8).assign_attrs(_FillValue=255)
    raster[0, 1], raster[3, 4] = 0, 2
    raster = raster[::-1].T
    if lazy:
        cube, raster = cube.chunk(2), raster.chunk(3)
    rows, encoding = encoded_rows(cube)
    expected = np.where(values == 7, np.nan, values).reshape(3, 20).T
    assert_array_equal(read(rows), expected)
    assert_array_equal(read(as_rows(cube[::-1], like=encoding)), expected)
    assert_array_equal(given_labels(row_values(raster, cube, "y"), 20), [[1, 19], [0, 2]])
    with pytest.raises(InputError, match="other x coordinates"):
        row_values(raster.assign_coords(x=raster.x + 0.5), cube, "y")
    with pytest.raises(InputError, match=r"shape \(5, 4\), but X has \(4, 5\) pixels"):
        row_values(raster.values, cube, "y")


@pytest.mark.parametrize(
    ("options", "lost", "message"),
    [
        ({"zarr_format": 2}, "1.0", "1 of the zarr array's 4 chunks"),
        ({"zarr_format": 3}, "c/1/0", "1 of the zarr array's 4 chunks"),
        ({"shards": (10, 3)}, "c/1/0", "1 of the zarr array's 2 shards"),
    ],
)
def test_missing_chunks_are_counted_with_the_fill_value(tmp_path, options, lost, message):
    array = zarr.create_array(tmp_path, name="X", data=X, chunks=(5, 3), fill_value=-9, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error", InputWarning)
        assert_array_equal(read(as_rows(array)), X)
    (tmp_path / "X" / lost).unlink()
    with pytest.warns(InputWarning, match=f"{message} are missing.*fill value -9"):
        as_rows(array)


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_the_fingerprint_changes_when_the_data_is_rewritten(tmp_path, prefix):
    zarr.create_array(tmp_path, data=X, chunks=(5, 3), compressors=None)
    array = zarr.open_array(f"{prefix}{tmp_path}")
    os.utime(tmp_path / "c/0/0", (0, 0))
    before = as_rows(array).fingerprint
    assert as_rows(zarr.open_array(f"{prefix}{tmp_path}")).fingerprint == before
    array[0, 0] = 99
    assert as_rows(array).fingerprint not in (before, None)
    assert as_rows(zarr.create_array({}, data=X)).fingerprint is None


def test_a_relative_zarr_path_is_read_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = as_rows(zarr.create_array("x.zarr", data=X))
    monkeypatch.chdir(tmp_path.parent)
    assert_array_equal(read(rows), X)


def test_a_zarr_array_with_a_blosc_chunk_that_is_cut_short_is_refused(tmp_path):
    X = np.random.default_rng(0).random((30, 4))
    array = zarr.create_array(tmp_path, data=X, compressors=zarr.codecs.BloscCodec())
    (tmp_path / "c/0/0").write_bytes((tmp_path / "c/0/0").read_bytes()[:-9])
    with pytest.raises(InputError, match="is cut short"):
        Executor().compute(as_rows(array).as_blocks())

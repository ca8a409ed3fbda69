import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray as xr
import zarr

from ecb_dask.cli import main
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.in_python import as_rows, encoded_rows
from ecb_dask.io.data.readers import Dataset, open_data
from tests.io.reading import read_labels

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated", "ignore::PendingDeprecationWarning")

BANDS = np.arange(24, dtype="int16").reshape(2, 3, 4)
PIXELS = BANDS.reshape(2, -1).T


@pytest.mark.parametrize("form", ["tif", 2, 3])
def test_no_data_is_nan_and_values_are_scaled(form, cube_of, tmp_path, matrix):
    cube, path = cube_of(BANDS, nodata=5).assign_attrs(scale_factor=0.5, add_offset=1), tmp_path / f"a.{form}"
    cube.rio.to_raster(path) if form == "tif" else cube.rename("light").to_zarr(path, zarr_format=form)
    dataset = open_data(path)
    np.testing.assert_array_equal(matrix(dataset), np.where(PIXELS == 5, np.nan, PIXELS / 2 + 1))
    np.testing.assert_array_equal(dataset.grid.coords["x"], cube["x"])


def test_dates_and_variables_become_features(tmp_path, matrix):
    def write(year):
        coords = {"time": pd.date_range(f"{year}-06-01", periods=2)}
        red = xr.DataArray(BANDS, coords, ("time", "lat", "lon")).transpose("lon", "time", "lat")
        cube = xr.Dataset(
            {"red": red, "height": red[:, 0].drop_vars("time") / 2, "truth": red[:, 1].drop_vars("time")}
        )
        cube.to_zarr(tmp_path / f"{year}.zarr")
        return tmp_path / f"{year}.zarr"

    with pytest.warns(InputWarning, match="'truth' .* not taken as a feature"):
        fitted = open_data(write(2020))
    assert fitted.rows.feature_names == ("red/0", "red/1", "height")
    expected = np.c_[PIXELS, PIXELS[:, 0] / 2]
    np.testing.assert_array_equal(matrix(open_data(write(2021), like=fitted.encoding)), expected)
    np.testing.assert_array_equal(matrix(open_data(fitted.path, ["height", "red/1"])), expected[:, [2, 1]])
    np.testing.assert_array_equal(matrix(open_data(f"{fitted.path}/red")), PIXELS)


def test_a_folder_of_bands_is_one_cube_without_its_labels(cube_of, tmp_path, matrix, monkeypatch):
    monkeypatch.setattr("ecb_dask.io.data.readers.cube.STRIP_VALUES", 16)
    for name, band in {"B2": BANDS[:1], "B11": BANDS[1:], "cover": BANDS[:1] % 2}.items():
        cube_of(band).rio.to_raster(tmp_path / f"{name}.tif")
    dataset = open_data(tmp_path, labels=[f"{tmp_path}/cover.tif"])
    assert dataset.rows.feature_names == ("B2", "B11")
    np.testing.assert_array_equal(matrix(dataset), PIXELS)


def test_labels_must_lie_on_the_grid(cube_of, tmp_path):
    cube_of(BANDS).rio.to_raster(tmp_path / "cube.tif")
    dataset, cover = open_data(tmp_path / "cube.tif"), cube_of(BANDS[:1] // 4, nodata=1)

    def read(raster):
        raster.rio.to_raster(tmp_path / "labels.tif")
        labels, _ = read_labels([f"{tmp_path}/labels.tif"], dataset)
        return dict(zip(labels.rows.tolist(), labels.classes[labels.codes].tolist(), strict=True))

    assert read(cover) == read(cover[:, ::-1]) == {row: row // 4 for row in (0, 1, 2, 3, 8, 9, 10, 11)}
    for other in (cover[:, :2], cover.assign_coords(x=cover["x"] + 10), cover.rio.write_crs("EPSG:32634")):
        with pytest.raises(InputError, match="reproject_match"):
            read(other)


def test_a_lost_tile_is_reported(tmp_path):
    xr.Dataset({"a": (("band", "y", "x"), BANDS)}).chunk(band=1).to_zarr(tmp_path / "a.zarr")
    shutil.rmtree(tmp_path / "a.zarr/a/c/1")
    with pytest.warns(InputWarning, match="1 of .* 2 chunks"):
        open_data(tmp_path / "a.zarr")


def write_tiff(path, bands, **options):
    place = {"transform": rasterio.Affine(10, 0, 0, 0, -10, 0)} | options
    with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], dtype=bands.dtype, **place) as file:
        file.write(bands)
    return str(path)


@pytest.mark.parametrize("form", [2, 3])
@pytest.mark.parametrize("dims", [("band", "y", "x"), ("sample", "feature")])
@pytest.mark.parametrize(
    "attrs",
    [
        {"_FillValue": 5, "scale_factor": 0.5, "add_offset": 1},
        {"_FillValue": -1, "_Unsigned": "true"},
        {"missing_value": 3},
    ],
)
def test_packed_numbers_are_what_xarray_reads_in_files_and_in_python(tmp_path, matrix, form, dims, attrs):
    stored = (BANDS if len(dims) == 3 else PIXELS).astype("int8") - 4
    xr.Dataset({"X": (dims, stored, attrs)}).to_zarr(path := tmp_path / "a.zarr", zarr_format=form)
    meant = xr.open_zarr(path)["X"].values
    meant = meant.reshape(2, -1).T if len(dims) == 3 else meant
    assert np.isnan(meant).sum() == 1
    np.testing.assert_array_equal(matrix(open_data(path)), meant)
    for held in (xr.open_zarr(path), xr.open_zarr(path, mask_and_scale=False)):
        np.testing.assert_array_equal(matrix(Dataset("", as_rows(held["X"]))), meant)


def test_a_raster_in_python_is_scaled_as_its_file_is(cube_of, tmp_path, matrix):
    cube_of(BANDS, nodata=5).assign_attrs(scale_factor=0.5, add_offset=1).rio.to_raster(tmp_path / "a.tif")
    rows = as_rows(rioxarray.open_rasterio(tmp_path / "a.tif"))
    np.testing.assert_array_equal(matrix(Dataset("", rows)), matrix(open_data(tmp_path / "a.tif")))


@pytest.mark.parametrize(("rest", "is_alpha"), [(255, True), (180, False)])
def test_a_fourth_band_masks_only_if_it_is_a_true_alpha(tmp_path, matrix, rest, is_alpha):
    bands = np.full((4, 3, 4), rest, "uint8")
    bands[3, 0] = 0
    found = matrix(open_data(write_tiff(tmp_path / "a.tif", bands)))
    assert np.isnan(found).any(axis=1).tolist() == [is_alpha] * 4 + [False] * 8


def test_further_pages_are_refused_but_a_thumbnail_is_not(tmp_path):
    write_tiff(path := tmp_path / "a.tif", BANDS)
    write_tiff(path, BANDS[:, :2, :2], append_subdataset="yes")
    assert open_data(path).rows.n_features == 2
    write_tiff(path, BANDS, append_subdataset="yes")
    with pytest.raises(InputError, match="several pages"):
        open_data(path)


def test_rotated_grids_are_compared(tmp_path):
    def write(name, bands, left, shear=2):
        return write_tiff(tmp_path / name, bands, transform=rasterio.Affine(10, shear, left, shear, -10, 0))

    dataset = open_data(write("a.tif", BANDS, 100))
    assert len(read_labels([write("b.tif", BANDS[:1] % 2, 100.5)], dataset)[0].rows) == 12
    for place in [(120, 2), (100, 0)]:
        with pytest.raises(InputError, match="lies elsewhere"):
            read_labels([write("b.tif", BANDS[:1] % 2, *place)], dataset)


def test_a_sidecar_is_part_of_the_data(tmp_path, matrix):
    before = open_data(path := write_tiff(tmp_path / "a.tif", BANDS)).rows.fingerprint
    band = '<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert np.isnan(matrix(open_data(path))[0, 0])
    assert open_data(path).rows.fingerprint != before


def test_a_table_may_label_pixels_by_row_and_col(tmp_path):
    dataset = open_data(write_tiff(tmp_path / "a.tif", BANDS))
    (table := tmp_path / "points.csv").write_text("col,row,label\n3,0,a\n1,2,b\n")
    assert read_labels([table], dataset)[0].rows.tolist() == [3, 9]
    table.write_text("col,row,label\n4,0,a\n")
    with pytest.raises(InputError, match="col 4 is out of range"):
        read_labels([table], dataset)


@pytest.mark.parametrize(
    ("name", "driver"),
    [("a.jp2", "JP2OpenJPEG"), ("a.vrt", "VRT"), ("a.dat", "ENVI"), ("a", "ENVI"), ("a.img", "HFA")],
)
def test_whatever_gdal_opens_is_a_cube_or_its_labels(tmp_path, matrix, name, driver):
    def convert(bands, name):
        lossless = {"reversible": True, "quality": 100} if name.endswith(".jp2") else {}
        source = write_tiff(tmp_path / f"of-{name}.tif", bands, crs="EPSG:32633")
        rasterio.shutil.copy(source, tmp_path / name, driver, **lossless)
        return tmp_path / name

    dataset = open_data(convert(BANDS, name))
    np.testing.assert_array_equal(matrix(dataset), PIXELS)
    assert read_labels([convert(BANDS[:1] % 2, f"b{name}")], dataset)[0].codes.tolist() == [0, 1] * 6


def test_a_vrt_changes_with_its_sources(tmp_path):
    rasterio.shutil.copy(write_tiff(tmp_path / "a.tif", BANDS), tmp_path / "a.vrt", "VRT")
    before = open_data(tmp_path / "a.vrt").rows.fingerprint
    write_tiff(tmp_path / "a.tif", BANDS.astype("int32"))
    assert open_data(tmp_path / "a.vrt").rows.fingerprint != before


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_netcdf_is_a_cube_that_travels(cube_of, tmp_path, matrix, engine):
    light = cube_of(BANDS, nodata=5).assign_attrs(scale_factor=0.5)
    cube = light.to_dataset(name="light").assign(cover=(("y", "x"), BANDS[0] % 2))
    cube.to_netcdf(tmp_path / "a.nc", engine=engine)
    dataset = open_data(tmp_path / "a.nc", labels=["cover"])
    np.testing.assert_array_equal(matrix(dataset), np.where(PIXELS == 5, np.nan, PIXELS / 2))
    assert pickle.loads(pickle.dumps(dataset.columns["cover"])).read(0, 12).tolist() == [0, 1] * 6
    assert dataset.grid.placement() == (light.rio.crs, light.rio.transform())


def test_coarser_bands_are_brought_to_the_finest_grid(tmp_path, matrix, monkeypatch):
    monkeypatch.setattr("ecb_dask.io.data.readers.cube.STRIP_VALUES", 8)
    coarse = np.array([[[1, 2], [3, 0]]], "int16")
    write_tiff(tmp_path / "B1.tif", coarse, transform=rasterio.Affine(20, 0, 0, 0, -20, 0), nodata=0)
    write_tiff(tmp_path / "B2.tif", BANDS[:1])
    found = matrix(open_data(tmp_path))
    np.testing.assert_array_equal(found, np.c_[[1, 1, 2, 2] * 2 + [3, 3, np.nan, np.nan], PIXELS[:, 0]])
    write_tiff(tmp_path / "B1.tif", coarse, transform=rasterio.Affine(20, 0, 60, 0, -20, 0))
    with pytest.raises(InputError, match="another CRS or extent"):
        open_data(tmp_path)


@pytest.mark.parametrize("dims", [("row", "col", "band"), ("j", "i", "Time"), ("rlat", "rlon", "level")])
def test_a_last_axis_of_bands_is_not_taken_for_space(dims, tmp_path, matrix):
    cube = xr.DataArray(BANDS.transpose(1, 2, 0), dims=dims, name="light")
    cube.to_zarr(tmp_path / "a.zarr")
    np.testing.assert_array_equal(matrix(open_data(tmp_path / "a.zarr")), PIXELS)
    assert as_rows(cube).grid == (3, 4)


@pytest.mark.parametrize("clock", [{"units": "months since 2000-01-01"}, {"calendar": "noleap"}])
def test_dates_count_by_position_in_any_calendar(clock, tmp_path, matrix):
    time = ("time", [5, 9], {"units": "days since 2000-01-01"} | clock)
    xr.Dataset({"heat": (("time", "y", "x"), BANDS)}, {"time": time}).to_netcdf(tmp_path / "a.nc")
    dataset = open_data(tmp_path / "a.nc")
    assert dataset.rows.feature_names == ("heat/0", "heat/1")
    np.testing.assert_array_equal(matrix(dataset), PIXELS)


def test_complex_bands_are_refused(cube_of, tmp_path):
    cube_of(BANDS * 1j).rio.to_raster(tmp_path / "a.tif")
    with pytest.raises(InputError, match="complex numbers"):
        open_data(tmp_path / "a.tif")


@pytest.mark.parametrize("options", [{}, {"zarr_format": 2}, {"shards": (8, 2)}, {"fill_value": 7}])
@pytest.mark.filterwarnings("ignore:.* are missing")
def test_rows_that_lie_wholly_in_absent_chunks_are_missing(tmp_path, matrix, options):
    array = zarr.create_array(tmp_path / "a.zarr", shape=(12, 2), dtype="int16", chunks=(4, 1), **options)
    array[:4], array[8:, 0] = PIXELS[:4], PIXELS[8:, 0]
    expected = np.r_[PIXELS[:4], np.full((4, 2), np.nan), np.c_[PIXELS[8:, 0], [array.fill_value] * 4]]
    np.testing.assert_array_equal(matrix(open_data(tmp_path / "a.zarr")), expected)
    np.testing.assert_array_equal(matrix(Dataset("", as_rows(array))), expected)


@pytest.mark.filterwarnings("ignore:.* are missing")
def test_a_pixel_is_no_data_where_every_variable_lacks_its_chunk(tmp_path, matrix):
    cube = xr.Dataset({name: (("y", "x"), band + 1) for name, band in zip("ab", BANDS, strict=True)})
    cube.chunk(y=2, x=2).to_zarr(tmp_path / "a.zarr", zarr_format=3)
    for chunk in ("a/c/0/1", "b/c/0/1", "b/c/1/0"):
        (tmp_path / "a.zarr" / chunk).unlink()
    expected = PIXELS + 1.0
    expected[[2, 3, 6, 7]], expected[[8, 9], 1] = np.nan, 0
    np.testing.assert_array_equal(matrix(open_data(tmp_path / "a.zarr")), expected)


def test_another_number_of_dates_is_refused(tmp_path):
    for n in (2, 3):
        xr.Dataset({"red": (("time", "y", "x"), np.ones((n, 3, 4)))}).to_netcdf(tmp_path / f"{n}.nc")
    with pytest.raises(InputError, match=r"3 bands .* not the 2 fitted"):
        open_data(tmp_path / "3.nc", like=open_data(tmp_path / "2.nc").encoding, like_features=["red"])


def test_an_ingested_cube_keeps_its_zeros_checks_its_bands_and_misses_a_lost_chunk(tmp_path, matrix):
    store, bands = tmp_path / "a.zarr", np.zeros((3, 3, 4), "int16")
    assert main(["ingest", write_tiff(tmp_path / "a.tif", bands), "--out", str(store), "--workers", "0"]) == 0
    np.testing.assert_array_equal(matrix(open_data(store)), np.zeros((12, 3)))
    with pytest.raises(InputError, match="not the 2 fitted"):
        open_data(store, like=open_data(write_tiff(tmp_path / "b.tif", BANDS)).encoding)
    (store / "X/c/0/0").unlink()
    with pytest.raises(InputError, match="lost 1 of its chunks"):
        open_data(store)


def test_a_sparse_store_misses_a_lost_chunk(tmp_path, matrix):
    (tmp_path / "a.svm").write_text("0 1:2\n1 2:3\n")
    assert main(["ingest", f"{tmp_path}/a.svm", "--out", f"{tmp_path}/a.zarr", "--workers", "0"]) == 0
    dataset = open_data(tmp_path / "a.zarr")
    (tmp_path / "a.zarr/X/0-data/c/0").unlink()
    with pytest.raises(InputError, match="lost a chunk"):
        matrix(dataset)


def test_python_matches_bands_as_the_command_does(matrix):
    def cube(*names):
        return xr.DataArray(BANDS, {"band": list(names)}, ("band", "y", "x"))

    like = encoded_rows(cube("20210601_B4", "20210601_B8"))[1]
    found = matrix(Dataset("", as_rows(cube("20230704_B8", "20230704_B4"), like)))
    np.testing.assert_array_equal(found, PIXELS[:, ::-1])
    two, three = (xr.Dataset({"red": (("time", "y", "x"), np.ones((n, 3, 4)))}) for n in (2, 3))
    with pytest.raises(InputError, match="not the 2 fitted"):
        as_rows(three, encoded_rows(two)[1])


def test_a_variable_of_labels_that_lacks_a_chunk_gives_no_class_by_default(tmp_path):
    cube = xr.Dataset({"a": (("y", "x"), BANDS[0] / 2), "cover": (("y", "x"), BANDS[0] % 2 + 1)})
    cube.chunk(y=1).to_zarr(path := tmp_path / "a.zarr", zarr_format=3)
    (path / "cover/c/1/0").unlink()
    with pytest.raises(InputError, match="lacks chunks"):
        read_labels(["cover"], open_data(path, labels=["cover"]))
    assert len(read_labels(["cover"], open_data(path, labels=["cover"]), ["0"])[0].rows) == 8


def test_a_store_misses_a_lost_chunk_of_its_ids(tmp_path):
    (tmp_path / "a.csv").write_text("id,a\np,1.5\nq,0.5\n")
    assert main(["ingest", f"{tmp_path}/a.csv", "--out", f"{tmp_path}/a.zarr", "--workers", "0"]) == 0
    (tmp_path / "a.zarr/columns/0/c/0").unlink()
    with pytest.raises(InputError, match="lost 1 of its chunks"):
        open_data(tmp_path / "a.zarr")

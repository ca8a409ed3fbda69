import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.readers import open_data
from ecb_dask.io.labels.sources import read_labels

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated", "ignore::PendingDeprecationWarning")

BANDS = np.arange(24, dtype="int16").reshape(2, 3, 4)
PIXELS = BANDS.reshape(2, -1).T


@pytest.mark.parametrize("form", ["tif", 2, 3])
def test_no_data_is_nan_and_values_are_scaled(form, cube_of, tmp_path, matrix):
    cube, path = cube_of(BANDS, nodata=5).assign_attrs(scale_factor=0.5, add_offset=1), tmp_path / f"a.{form}"
    cube.rio.to_raster(path) if form == "tif" else cube.rename("light").to_zarr(path, zarr_format=form)
    dataset = open_data(path)
    np.testing.assert_array_equal(matrix(dataset), np.where(PIXELS == 5, np.nan, PIXELS / 2 + 1))
    assert dataset.missing == "skip"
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

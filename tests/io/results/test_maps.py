"""Maps and point layers, as GDAL reads them."""

import os
import resource
import shutil
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import shapely

from ecb_dask.cli import main
from ecb_dask.io.data.grid import Grid
from ecb_dask.io.results.export import Export
from ecb_dask.io.results.maps import write_map
from ecb_dask.io.results.predictions import Predictions

PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 4e5, 0, -10, 5e6)}
NAMES = np.array(["<crop> & =1", "forêt", "water"], object)
COVER = np.tile(np.arange(300) // 100, (12, 1))


def write_layer(path, shapes, fields):
    pyogrio.raw.write(path, shapes, [*fields.values()], [*fields], crs=PLACE["crs"], geometry_type="Unknown")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maps")
    bands = np.random.default_rng(0).normal(np.eye(3)[COVER], 0.25).transpose(2, 0, 1)
    bands[:, 0, :5] = np.nan
    with rasterio.open(folder / "a.tif", "w", "GTiff", 300, 12, 3, dtype="float32", **PLACE) as raster:
        raster.write(bands)
    plots = [shapely.box(x, 5e6 - 60, x + 20, 5e6 - 30) for x in 4e5 + np.arange(200, 3000, 500)]
    write_layer(folder / "a.gpkg", shapely.to_wkb(plots), {"cover": NAMES.repeat(2)})
    labels = ["--labels", f"{folder}/a.gpkg", "--label-column", "cover"]
    assert main(["fit", f"{folder}/a.tif", *labels, "--out", f"{folder}/run"]) == 0
    return f"{folder}/run"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(run, name):
    return Predictions(f"{run}/predictions.zarr").arrays[name][:]


def categories(path):
    """rasterio has no call for them, but GDAL writes those that it reads into a VRT."""
    rasterio.shutil.copy(path, "copy.vrt", "VRT")
    return [own.text for own in ElementTree.parse("copy.vrt").iter("Category")]


def test_a_palette_has_colours_and_names_until_a_plain_map_replaces_it(run):
    assert main(["export", run, "--out", "map.tif", "--palette"]) == 0
    with rasterio.open("map.tif") as raster:
        assert (raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], raster.overviews(1)) == ("COG", [2])
        assert (raster.dtypes, raster.nodata, raster.colorinterp[0].name) == (("uint8",), 255, "palette")
        assert len({raster.colormap(1)[value] for value in range(3)}) == 3
        np.testing.assert_array_equal(raster.read(1), stored(run, "label") % 256)
    assert categories("map.tif") == NAMES.tolist()

    assert main(["export", run, "--out", "map.tif"]) == 0
    with rasterio.open("map.tif") as raster:
        assert (raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], raster.overviews(1)) == ("COG", [2])
        np.testing.assert_array_equal(raster.read(1), stored(run, "label"))
    assert categories("map.tif") == []


@pytest.mark.parametrize(
    ("classes", "values", "nodata"),
    [([1, 5, 254], [1, 5, 254], 255), ([1, 5, 255], [1, 5, 255], 65535), ([-1, 0, 1], [0, 1, 2], 255)],
)
def test_a_palette_keeps_the_class_numbers_that_it_can(run, classes, values, nodata):
    result = Predictions(f"{run}/predictions.zarr")
    result.classes = classes
    Export(result, palette=True).write("map.tif")
    with rasterio.open("map.tif") as raster:
        assert (np.unique(raster.read(1)).tolist(), raster.nodata) == ([*values, nodata], nodata)
    assert [categories("map.tif")[value] for value in values] == list(map(str, classes))


@pytest.mark.parametrize("band", ["confidence", "proba"])
def test_confidence_and_probabilities_are_maps(run, band):
    assert main(["export", run, "--out", "map.tif", "--band", band]) == 0
    with rasterio.open("map.tif") as raster:
        assert raster.descriptions == (tuple(NAMES) if band == "proba" else (band,))
        assert (raster.crs, raster.transform) == tuple(PLACE.values())
        np.testing.assert_array_equal(raster.read().transpose(1, 2, 0).squeeze(), stored(run, band))
    assert main(["export", run, "--out", "map.csv", "--band", band]) == 2


def test_an_audit_comes_back_as_points_with_its_design(run, capsys):
    assert main(["suggest", run, "--audit", "-n", "60", "--out", "audit.gpkg"]) == 0
    about, _, shapes, cells = pyogrio.raw.read("audit.gpkg")
    fields = dict(zip(about["fields"], cells, strict=True))
    lines, columns = rasterio.transform.rowcol(
        PLACE["transform"], *shapely.get_coordinates(shapely.from_wkb(shapes)).T
    )
    np.testing.assert_array_equal(lines * 300 + columns, fields["row"])
    assert (about["crs"], set(fields["label"])) == (PLACE["crs"], {""})

    fields["label"] = NAMES[COVER[lines, columns]]
    write_layer("filled.gpkg", shapes, fields)
    table = "".join(
        f"{row},{label},{tag}\n"
        for row, label, tag in zip(*map(fields.get, ["row", "label", "audit"]), strict=True)
    )
    Path("filled.csv").write_text(f"row,label,audit\n{table}", "utf-8")
    capsys.readouterr()
    printed = []
    for truth in ("filled.gpkg", "filled.csv"):
        assert main(["evaluate", run, "--truth", truth, "--json"]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert "stratified" in printed[0]

    write_layer("moved.gpkg", np.roll(shapes, 1), fields)
    assert main(["evaluate", run, "--truth", "moved.gpkg"]) == 2
    assert "belongs to another row" in capsys.readouterr().err


def test_a_class_that_lies_on_no_data_is_named(run, capsys):
    Path("more.csv").write_text("x,y,label\n400005,4999995,cloud\n")
    labels = ["--labels", f"{run}/../a.gpkg", "more.csv", "--label-column", "cover"]
    assert main(["fit", f"{run}/../a.tif", *labels, "--out", "new", "--dry-run"]) == 2
    assert "Every label of 'cloud' is on no-data" in capsys.readouterr().err


def test_rows_with_no_place_make_no_layer(capsys):
    np.save("a.npy", np.eye(30))
    assert main(["suggest", "a.npy", "--out", "a.gpkg"]) == 2
    assert "no place on a map" in capsys.readouterr().err


def write(run, path, legend=None):
    result = Predictions(f"{run}/predictions.zarr")
    write_map(path, result, partial(result.read, "label"), "label", True, "ecb-dask", legend)


def test_a_legend_gives_each_class_its_value_and_colour(run):
    write(run, "map.tif", [(4, "#102030"), (0, "#ff0000"), (2, "#00ff00")])
    with rasterio.open("map.tif") as raster:
        np.testing.assert_array_equal(raster.read(1), np.array([4, 0, 2, 255])[stored(run, "label")])
        assert [raster.colormap(1)[value] for value in (4, 0)] == [(16, 32, 48, 255), (255, 0, 0, 255)]
    assert categories("map.tif") == [NAMES[1], None, NAMES[2], None, NAMES[0]]


def test_a_palette_keeps_a_crs_that_a_tiff_cannot_hold(run, monkeypatch):
    pole = rasterio.CRS.from_string("+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +lon_0=18 +R=6371229")
    monkeypatch.setattr(Grid, "placement", lambda _: (pole, rasterio.Affine(0.1, 0, -5, 0, -0.1, 5)))
    write(run, "map.tif")
    assert sorted(os.listdir()) == ["map.tif", "map.tif.aux.xml"]
    with rasterio.open("map.tif") as raster:
        assert raster.crs.to_dict()["o_lat_p"] == 39.25
    assert categories("map.tif") == NAMES.tolist()


@pytest.mark.parametrize("band", ["label", "proba"])
def test_a_full_disk_never_costs_the_earlier_map(run, band, capsys):
    words = ["export", run, "--out", "map.tif", "--band", band]
    assert main(words) == 0
    good, limits = Path("map.tif").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    files = sorted(os.listdir())
    for share in (0.2, 0.6, 0.9, 0.99):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(good)), limits[1]))
        try:
            code = main(words)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (code, sorted(os.listdir()), Path("map.tif").read_bytes()) == (75, files, good)
        assert "make room" in capsys.readouterr().err


def test_a_scene_with_larger_pixels_gets_no_map(run, capsys):
    shutil.copy(f"{run}/../a.tif", "new.tif")
    with rasterio.open("new.tif", "r+") as raster:
        raster.transform = rasterio.Affine(30, 0, 4e5, 0, -30, 5e6)
    assert main(["predict", run, "new.tif", "--out", "map.tif", "--workers", "0"]) == 2
    assert "are 30 wide, and the fitted ones 10" in capsys.readouterr().err

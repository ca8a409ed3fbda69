import json
import tracemalloc

import numpy as np
import pandas as pd
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr
from shapely import Point, Polygon, box

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.readers import open_data
from ecb_dask.review.audit.area import pixel_hectares
from tests.io.reading import read_labels

pytestmark = pytest.mark.filterwarnings(
    "error::ecb_dask.errors.InputWarning", "ignore:'crs' was not", "ignore:100% of the labels"
)

UTM, PLACE = "EPSG:32633", rasterio.Affine(10, 0, 4e5, 0, -10, 5e6)
FIELD, POND = box(1, 1, 3, 3), box(5, 0, 8, 1)  # in pixels, of which a line has 10
MEANT = {5: "pond", 6: "pond", 7: "pond", 11: "field", 12: "field", 21: "field", 22: "field"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scene(size=10, crs=UTM, transform=PLACE):
    layout = {"dtype": "uint8", "crs": crs, "transform": transform, "tiled": True, "sparse_ok": True}
    rasterio.open("scene.tif", "w", "GTiff", size, size, 1, **layout).close()
    return open_data("scene.tif")


def on_ground(shapes, crs, place=PLACE):
    project = pyproj.Transformer.from_crs(UTM, crs or UTM, always_xy=True).transform
    matrix = np.reshape(place, (3, 3))[:2]
    return shapely.transform(shapes, lambda x, y: project(*matrix @ [x, y, x * 0 + 1]), interleaved=False)


def layer(shapes, name="a.gpkg", crs=UTM, place=PLACE, title=None, **fields):
    fields = fields or {"label": ["field", "pond", "wood"][: len(shapes)]}
    cells, wkb = [np.array(own) for own in fields.values()], shapely.to_wkb(on_ground(shapes, crs, place))
    pyogrio.raw.write(name, wkb, cells, list(fields), crs=crs, geometry_type="Unknown", layer=title)
    return name


def read(*specs, dataset=None, **options):
    labels, _ = read_labels(specs, dataset or scene(), **options)
    return dict(zip(labels.rows.tolist(), labels.classes[labels.codes].tolist(), strict=True))


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.shp.zip", "a.geojson", "a.fgb"])
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3035"])
def test_polygons_are_reprojected_and_each_is_a_group(name, crs):
    layer([FIELD, POND], name, crs, cover=["field", "pond"])
    assert read(name, table_column="Cover") == MEANT
    assert read_labels([name], scene(), table_column="cover")[0].groups.tolist() == [0] * 3 + [1] * 4
    with pytest.raises(InputError, match="from 'cover' with --label-column"):
        read(name)


def test_blocks_holes_and_rotation_burn_as_the_centres_say(monkeypatch):
    monkeypatch.setattr("ecb_dask.io.labels.vectors.BLOCK_PIXELS", 100)
    ring, turned = Point(8, 9).buffer(14.3) - Point(9, 9).buffer(4.1), rasterio.Affine(9, 3, 4e5, 3, -9, 5e6)
    found = read(layer([ring, Point(30.2, 1.9)], place=turned), dataset=scene(40, transform=turned))
    lines, columns = np.divmod(np.arange(1600), 40)
    inside = np.flatnonzero(shapely.contains_xy(ring, columns + 0.5, lines + 0.5))
    assert found == dict.fromkeys(inside.tolist(), "field") | {70: "pond"}


def test_memory_does_not_grow_with_the_scene():
    sliver, dataset = Polygon([(0, 0), (12_000, 12_000), (0, 2)]), scene(12_000)
    layer([sliver, POND])
    tracemalloc.start()
    read_labels(["a.gpkg"], dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2 / 5


def test_numbers_stay_numbers_blanks_are_passed_over_and_a_later_layer_corrects():
    first = layer([FIELD, POND, box(0, 8, 2, 9)], label=[1.0, 2.0, np.nan])
    later = layer([Point(1.5, 1.5), Point(5.5, 0.5)], "b.gpkg", label=["2", "-1"])
    assert repr(read(first, later)) == repr({6: 2, 7: 2, 11: 2, 12: 1, 21: 1, 22: 1})


@pytest.mark.parametrize(
    ("third", "message", "change"),
    [
        (box(2, 2, 4, 3), r"overlap on 1 .* 1 \('field'\) and 3 \('wood'\)", {22: None, 23: "wood"}),
        (box(20, 0, 22, 2), "feature 3 has a place outside the scene", {}),
        (Point(10.1, 3), "feature 3 has a place outside the scene", {}),
        (box(0, 5, 0.3, 5.3), "feature 3 has no pixel's centre inside", {}),
        (None, "feature 3 has no readable coordinates", {}),
        (
            Polygon([(0, 5), (2, 6), (2, 5), (0, 6)]),
            r"feature 3 has invalid geometry \(Self-intersection",
            {50: "wood", 51: "wood"},
        ),
    ],
)
def test_a_doubtful_feature_is_named(third, message, change):
    with pytest.warns(InputWarning, match=message):
        found = read(layer([FIELD, POND, third]))
    assert found == {row: name for row, name in (MEANT | change).items() if name}


def test_a_missing_crs_is_pointed_out():
    with pytest.warns(InputWarning, match=r"a\.shp has no CRS"):
        assert read(layer([FIELD, POND], "a.shp", None)) == MEANT
    with pytest.warns(InputWarning, match="The data has no CRS"):
        assert read(layer([FIELD, POND]), dataset=scene(crs=None)) == MEANT


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_layer_that_cannot_be_placed_is_refused():
    with pytest.raises(InputError, match=r"All of .* outside the scene"):
        read(layer([FIELD, POND]), dataset=scene(crs="EPSG:32634"))
    with pytest.raises(InputError, match="no even grid"):
        read("a.gpkg", dataset=scene(crs=None, transform=None))
    np.save("a.npy", np.eye(3))
    with pytest.raises(InputError, match="no cube"):
        read("a.gpkg", dataset=open_data("a.npy"))
    with pytest.raises(InputError, match=r"2 layers .*'validation'"):
        read(layer([FIELD], title="validation"))


@pytest.mark.parametrize(
    ("axes", "crs"),
    [(("X", "Y"), UTM), (("lon", "lat"), "EPSG:4326"), (("Longitude", "Latitude"), "EPSG:4326")],
)
@pytest.mark.parametrize("form", ["commas", "semicolons", "xlsx", "parquet"])
def test_a_table_of_coordinates(axes, crs, form):
    points = shapely.get_coordinates(on_ground([Point(1.5, 2.5), Point(7.1, 0.9), Point(0, 0)], crs))
    table = pd.DataFrame(points, columns=axes).assign(id=["p", "q", "r"], cover=["field", "pond", None])
    name = f"a.{form}" if form in ("xlsx", "parquet") else "a.csv"
    write = {"xlsx": table.to_excel, "parquet": table.to_parquet}.get(form, table.to_csv)
    write(name, index=False, **({"sep": ";", "decimal": ","} if form == "semicolons" else {}))
    assert read(name, table_column="cover") == {7: "pond", 21: "field"}


def test_a_cube_in_degrees_needs_no_crs_but_needs_an_even_grid(tmp_path):
    def cube(name, lat):
        coords = {"lat": lat, "lon": [5.0, 6.0]}
        xr.Dataset({"heat": (("lat", "lon"), np.ones((3, 2)))}, coords).to_netcdf(name)
        return open_data(name)

    (tmp_path / "a.csv").write_text("lat,lon,label\n50.2,5.9,a\n52.4,4.6,b\n")
    assert read("a.csv", dataset=cube("even.nc", [50.0, 51, 52])) == {1: "a", 4: "b"}
    with pytest.raises(InputError, match="no even grid"):
        read("a.csv", dataset=cube("uneven.nc", [50.0, 51, 58]))


@pytest.mark.parametrize("encoding", [None, "cp1252"])
@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.fgb", "a.shp", "bare.shp"])
def test_text_in_utf_8_is_read_as_such_whatever_the_tables_are_in(tmp_path, name, encoding):
    layer([FIELD, POND], name, label=["forêt", "pond"])
    (tmp_path / "bare.cpg").unlink(missing_ok=True)
    assert set(read(name, encoding=encoding).values()) == {"forêt", "pond"}


@pytest.mark.parametrize(("written", "named", "word"), [("cp1251", False, "лес"), ("cp1252", True, "forêt")])
def test_a_shapefile_may_be_in_another_encoding(tmp_path, written, named, word):
    wkb, cells = shapely.to_wkb(on_ground([FIELD, POND], UTM)), [np.array([word, "pond"], object)]
    pyogrio.raw.write("a.shp", wkb, cells, ["label"], crs=UTM, geometry_type="Polygon", encoding=written)
    if not named:
        (tmp_path / "a.cpg").unlink()
    assert set(read("a.shp", encoding=None if named else written).values()) == {word, "pond"}


LOCAL = 'LOCAL_CS["site",UNIT["metre",1]]'
UNDEFINED = 'GEOGCS["Undefined geographic SRS",DATUM["unknown",SPHEROID["unknown",6378137,298.257223563]],'
UNDEFINED += 'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]'


@pytest.mark.parametrize(
    ("name", "crs", "of_scene"),
    [("a.geojson", None, UTM), ("a.gpkg", LOCAL, UTM), ("a.gpkg", UNDEFINED, UTM), ("a.gpkg", UTM, LOCAL)],
    ids=["geojson", "local layer", "undefined", "local scene"],
)
def test_a_crs_that_places_nothing_counts_as_none(name, crs, of_scene):
    wkb, cells = shapely.to_wkb(on_ground([FIELD, POND], UTM)), [np.array(["field", "pond"], object)]
    pyogrio.raw.write(name, wkb, cells, ["label"], crs=crs, geometry_type="Polygon")
    with pytest.warns(InputWarning, match="has no CRS"):
        assert read(name, dataset=scene(crs=of_scene)) == MEANT


def test_a_field_of_lists_is_refused(tmp_path):
    point = {"type": "Point", "coordinates": [13.7, 45.1]}
    feature = {"type": "Feature", "geometry": point, "properties": {"label": ["field", "pond"]}}
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    with pytest.raises(InputError, match="'label'"):
        read("a.geojson")


@pytest.mark.parametrize(("west", "given"), [(260, -99.5), (-100, 260.5), (179, 179.5)])
def test_longitudes_wrap_around(tmp_path, west, given):
    coords = {"lat": [51.5, 50.5], "lon": west + np.array([0.5, 1.5])}
    xr.Dataset({"heat": (("lat", "lon"), np.ones((2, 2)))}, coords).to_netcdf("a.nc")
    (tmp_path / "a.csv").write_text(f"lat,lon,label\n51.5,{given},a\n50.5,{(given + 181) % 360 - 180},b\n")
    assert read("a.csv", dataset=open_data("a.nc")) == {0: "a", 3: "b"}


def test_axes_in_kilometres_are_placed_in_metres(tmp_path):
    axes = {"y": 4999.995 - np.arange(10) / 100, "x": 400.005 + np.arange(10) / 100}
    mapping = {key: own for key, own in pyproj.CRS(UTM).to_cf().items() if key != "crs_wkt"}
    variables = {"heat": (("y", "x"), np.ones((10, 10)), {"grid_mapping": "utm"}), "utm": ((), 0, mapping)}
    xr.Dataset(variables, {name: (name, own, {"units": "km"}) for name, own in axes.items()}).to_netcdf(
        "a.nc"
    )
    dataset = open_data("a.nc")
    assert dataset.grid.placement()[1].almost_equals(PLACE)
    assert pixel_hectares(dataset.grid) == pytest.approx(0.01)
    assert read(layer([FIELD, POND], crs="EPSG:4326"), dataset=dataset) == MEANT
    (tmp_path / "a.csv").write_text("x,y,label\n400.015,4999.995,a\n400.005,4999.985,b\n")
    assert read("a.csv", dataset=dataset) == {1: "a", 10: "b"}


@pytest.mark.parametrize(("crs", "left", "top"), [("EPSG:31251", 1e4, 2.4e5), ("EPSG:27572", 6e5, 2.4e6)])
def test_a_grid_on_another_prime_meridian_has_hectares(crs, left, top):
    assert pixel_hectares(scene(crs=crs, transform=rasterio.Affine(10, 0, left, 0, -10, top)).grid) == 0.01

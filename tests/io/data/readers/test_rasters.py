"""GDAL's own rules, on a disk and in a bucket, and which files and bands make a scene."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_array_equal

from ecb_dask.errors import InputError
from ecb_dask.io.data.encoding import AbsentColumns
from ecb_dask.io.data.readers import open_data
from tests.io.reading import read_labels

pytestmark = pytest.mark.filterwarnings(
    "error::ecb_dask.errors.InputWarning",
    "ignore::PendingDeprecationWarning",
    "ignore::rasterio.errors.NotGeoreferencedWarning",
)

BANDS = np.random.default_rng(0).integers(1, 5000, (6, 72, 96)).astype("uint16")
PIXELS = BANDS.reshape(6, -1).T
LOSSLESS = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100, "blockxsize": 32, "blockysize": 32}
NOWHERE = {"crs": None, "transform": None}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def place(size=10, left=4e5):
    return {"crs": "EPSG:32633", "transform": rasterio.Affine(size, 0, left, 0, -size, 5e6)}


def write(path, bands, names=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    profile = {"driver": "GTiff", "dtype": bands.dtype} | place() | options
    with rasterio.open(
        path, "w", width=bands.shape[2], height=bands.shape[1], count=len(bands), **profile
    ) as file:
        file.write(bands)
        if names:
            file.descriptions = names
    return path


def write_vrt(path, width, bands):
    """`bands` has each one's type, and its files with the column at which each begins."""

    def source(name, left):
        size = 'yOff="0" xSize="96" ySize="72"'
        file = f'<SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        return f'<SimpleSource>{file}<SrcRect xOff="0" {size}/><DstRect xOff="{left}" {size}/></SimpleSource>'

    inner = "".join(
        f'<VRTRasterBand dataType="{kind}">{"".join(source(*own) for own in files.items())}</VRTRasterBand>'
        for kind, files in bands
    )
    Path(path).write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="72">{inner}</VRTDataset>')
    return path


def write_product(year, offset):
    """A Level-2A product of which three bands and the scene's classes are there. A pixel is no-data."""
    root, date = Path(f"S2A_MSIL2A_{year}0601.SAFE"), f"{year}0601T100000"
    granule, listed = f"GRANULE/L2A_T33UUP_A1_{date}", ""
    for band, (name, size) in zip(BANDS, {"B02": 10, "B08": 10, "B11": 20, "SCL": 20}.items(), strict=False):
        values = band[None, :: size // 10, :: size // 10] + offset
        values[0, 0, 0] *= name != "B08"
        file = f"{granule}/IMG_DATA/R{size}m/T33UUP_{date}_{name}_{size}m"
        write(root / f"{file}.jp2", values, **LOSSLESS, **place(size))
        listed += f"<IMAGE_FILE>{file}</IMAGE_FILE>"
    offsets = "".join(
        f'<BOA_ADD_OFFSET band_id="{i}">{-offset}</BOA_ADD_OFFSET>' for i in range(13) if offset
    )
    (root / "MTD_MSIL2A.xml").write_text(
        f"""<n1:Level-2A_User_Product xmlns:n1="https://psd-14.sentinel2.eo.esa.int/PSD/User_Product_Level-2A.xsd">
        <n1:General_Info><Product_Info>
          <PRODUCT_URI>S2A_MSIL2A_{date}_N0509_R122_T33UUP_{date}.SAFE</PRODUCT_URI>
          <Query_Options><PRODUCT_FORMAT>SAFE_COMPACT</PRODUCT_FORMAT></Query_Options>
          <Product_Organisation><Granule_List><Granule>{listed}</Granule></Granule_List></Product_Organisation>
        </Product_Info><Product_Image_Characteristics>
          <BOA_ADD_OFFSET_VALUES_LIST>{offsets}</BOA_ADD_OFFSET_VALUES_LIST>
        </Product_Image_Characteristics></n1:General_Info></n1:Level-2A_User_Product>"""
    )
    grids = "".join(
        f"""<Size resolution="{size}"><NROWS>{720 // size}</NROWS><NCOLS>{960 // size}</NCOLS></Size>
        <Geoposition resolution="{size}"><ULX>400000</ULX><ULY>5000000</ULY></Geoposition>"""
        for size in (10, 20, 60)
    )
    (root / granule / "MTD_TL.xml").write_text(
        f"""<Level-2A_Tile_ID><Geometric_Info><Tile_Geocoding>
        <HORIZONTAL_CS_CODE>EPSG:32633</HORIZONTAL_CS_CODE>{grids}
        </Tile_Geocoding></Geometric_Info></Level-2A_Tile_ID>"""
    )
    return str(root)


def product_pixels():
    pixels = np.c_[PIXELS[:, :2], BANDS[2, ::2, ::2].repeat(2, 0).repeat(2, 1).ravel()].astype(float)
    pixels[0, 1] = np.nan
    return pixels


def test_a_sentinel_2_product_has_the_same_numbers_in_any_year(matrix):
    fitted, later = open_data(write_product(2021, 0)), write_product(2023, 1000)
    assert fitted.rows.feature_names == ("B2", "B8", "B11")
    assert fitted.grid.placement() == tuple(place().values())
    assert_array_equal(matrix(fitted), product_pixels())
    for path in (later, f"{later}/MTD_MSIL2A.xml", shutil.make_archive(later[:-5], "zip", base_dir=later)):
        assert_array_equal(matrix(open_data(path, like=fitted.encoding)), product_pixels())
    assert_array_equal(matrix(open_data("*.SAFE")), np.tile(product_pixels(), 2))


def test_files_inside_a_product_have_its_offset_and_no_data(matrix):
    old, new = (f"{write_product(*own)}/GRANULE/*/IMG_DATA/*/*_B*.jp2" for own in [(2021, 0), (2023, 1000)])
    assert_array_equal(matrix(open_data(new, like=open_data(old).encoding)), product_pixels())


@pytest.fixture
def bucket(s3, tmp_path):
    """Uploads the test's folder."""

    def upload():
        s3.put(f"{tmp_path}/", f"bucket/rasters/{tmp_path.name}/", recursive=True)
        return f"s3://bucket/rasters/{tmp_path.name}"

    return upload


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.tif", {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "lzw"}),
        ("a.tif", {"profile": "baseline", "tfw": True}),
        ("a.jp2", LOSSLESS),
        ("a.dat", {"driver": "ENVI"}),
        ("a.bil", {"driver": "EHdr"}),
    ],
    ids=["tiled", "side files", "jp2", "envi", "prj"],
)
def test_a_raster_in_a_bucket_is_read_as_on_a_disk(bucket, matrix, name, options):
    for bands in (BANDS[:2], BANDS[2:5]):  # the second replaces the first, which GDAL must not remember
        write(name, bands, **options)
        dataset = open_data(f"{bucket()}/{name}")
        assert_array_equal(matrix(dataset), bands.reshape(len(bands), -1).T)
        assert dataset.grid.placement() == tuple(place().values())


def test_a_mosaic_and_a_product_in_a_bucket(bucket, matrix):
    tiles = {write(f"{i}.tif", BANDS[[i]]): 96 * i for i in range(3)}
    mosaic, product = write_vrt("a.vrt", 288, [("UInt16", tiles)]), write_product(2023, 1000)
    url = bucket()
    assert_array_equal(matrix(open_data(f"{url}/{mosaic}")).ravel(), np.hstack(BANDS[:3]).ravel())
    assert_array_equal(matrix(open_data(f"{url}/{product}")), product_pixels())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jp2", LOSSLESS),
        ("a.dat", {"driver": "ENVI"}),
        ("a.bil", {"driver": "EHdr"}),
        ("a.jpg", {"driver": "JPEG"}),
        ("a.png", {"driver": "PNG"}),
        ("a.tif", {}),
    ],
)
def test_a_file_that_is_cut_short_is_refused(matrix, name, options):
    write(name, BANDS[:3].astype("uint8"), **options)
    os.truncate(name, os.path.getsize(name) * 8 // 10)
    with pytest.raises(InputError, match=name):
        matrix(open_data(name))


def test_a_mosaic_that_lost_a_tile_is_refused(matrix):
    write_vrt("a.vrt", 12_000, [("UInt16", {write(f"{i}.tif", BANDS[[i]]): 96 * i for i in range(3)})])
    os.remove("1.tif")
    with pytest.raises(InputError, match=r"1\.tif"):
        matrix(open_data("a.vrt"))


def test_bands_may_have_several_types(matrix):
    whole, parts = write("a.tif", BANDS[:1]), write("b.tif", BANDS[1:2] / np.float32(8))
    found = matrix(open_data(write_vrt("a.vrt", 96, [("UInt16", {whole: 0}), ("Float32", {parts: 0})])))
    assert_array_equal(found, PIXELS[:, :2] / [1, 8])


@pytest.mark.parametrize("n_bands", [1, 3, 5])
def test_alpha_masks_any_number_of_bands_and_is_no_feature(matrix, n_bands):
    is_opaque = BANDS[5:] > 1000
    with rasterio.open(write("a.tif", np.r_[BANDS[:n_bands], is_opaque * np.uint16(65535)]), "r+") as file:
        file.colorinterp = [*file.colorinterp[:-1], rasterio.enums.ColorInterp.alpha]
    expected = np.where(is_opaque.reshape(-1, 1), PIXELS[:, :n_bands], np.nan)
    assert_array_equal(matrix(open_data("a.tif")), expected)
    assert_array_equal(matrix(open_data("a.tif", [str(n_bands + 1)])).ravel(), is_opaque.ravel() * 65535)


def test_each_coarse_band_keeps_its_own_no_data(matrix):
    coarse = BANDS[:2, ::2, ::2].copy()
    coarse[0, 0, 0] = coarse[1, 5, 5] = 0
    write("a.tif", coarse, nodata=0, **place(20)), write("b.tif", BANDS[:1])
    expected = np.where(coarse == 0, np.nan, coarse).repeat(2, 1).repeat(2, 2).reshape(2, -1).T
    assert_array_equal(matrix(open_data("."))[:, :2], expected)


@pytest.mark.parametrize(("suffix", "options"), [("tif", {}), ("jp2", LOSSLESS)])
def test_our_own_exports_are_not_among_the_bands(matrix, suffix, options):
    write(f"B1.{suffix}", BANDS[:1], **options), write(f"B2.{suffix}", BANDS[1:2], **options)
    before = open_data(".").rows.fingerprint
    with rasterio.open(write("map.tif", BANDS[:1] % 3), "r+") as file:
        file.update_tags(TIFFTAG_SOFTWARE="ecb-dask")
    Path("map.csv").write_text("row,label,confidence,novelty\n0,1,0.9,0.1\n")
    assert_array_equal(matrix(open_data(".")), PIXELS[:, :2])
    assert open_data(".").rows.fingerprint == before


@pytest.mark.parametrize("n_bands", [1, 3])
def test_pictures_with_no_coordinates_are_one_scene_only_on_request(matrix, n_bands):
    write("a.tif", BANDS[:n_bands], **NOWHERE), write("b.tif", BANDS[n_bands : 2 * n_bands], **NOWHERE)
    with pytest.raises(InputError, match=r"one scene; .* --features '\*'"):
        open_data(".")
    assert_array_equal(matrix(open_data(".", ["*"])), PIXELS[:, : 2 * n_bands])


@pytest.mark.parametrize(
    ("name", "options", "is_lossy"),
    [
        ("b.jpg", {"driver": "JPEG"}, True),
        ("b.tif", {"compress": "jpeg"}, True),
        ("b.jp2", {"driver": "JP2OpenJPEG"}, True),
        ("b.jp2", LOSSLESS, False),
        ("b.png", {"driver": "PNG"}, False),
    ],
)
def test_labels_in_a_lossy_picture_are_refused(name, options, is_lossy):
    dataset, classes = open_data(write("a.tif", BANDS)), (BANDS[:1] % 3 + 1).astype("uint8")
    write(name, classes, **options)
    if is_lossy:
        with pytest.raises(InputError, match="lossy"):
            read_labels([name], dataset)
    else:
        assert_array_equal(read_labels([name], dataset)[0].codes + 1, classes.ravel())


@pytest.mark.parametrize(
    ("fitted", "new", "features", "taken"),
    [
        (3, 3, None, [0, 1, 2]),
        (3, 4, None, None),
        (3, 2, None, None),
        (3, 4, ["2", "3", "4"], [1, 2, 3]),
        (3, 3, ["3", "2", "1"], [2, 1, 0]),
        ("red nir", "blue nir red", None, [2, 1]),
        ("red nir", "nir red", ["*"], [1, 0]),
        ("red nir", "B8 B4", None, None),
        ("red nir", "B8 B4", ["B4", "B8"], [1, 0]),
        ("red nir", 2, None, None),
        ("red nir", 2, ["*"], [0, 1]),
        (2, "red nir", None, None),
        ("T33UUP_20210601_B4 T33UUP_20210601_B8", "T32TQR_20230704_B8 T32TQR_20230704_B4", None, [1, 0]),
        ("LE07_20010601_B4 LE07_20010601_B5", "LC08_20230704_B4 LC08_20230704_B5", None, None),
        ("ndvi_2021-04-02 ndvi_2021-08-09", "ndvi_2022-08-01 ndvi_2022-04-07", None, [1, 0]),
        ("ndvi_2021-04-02 ndvi_2021-08-09", "ndvi_2022-01-05 ndvi_2022-04-07 ndvi_2022-08-01", None, None),
    ],
)
def test_new_bands_are_matched_to_the_fitted_ones_or_refused(matrix, fitted, new, features, taken):
    def scene(path, bands):
        names = bands.split() if isinstance(bands, str) else None
        return write(path, BANDS[: len(names) if names else bands], names)

    like = open_data(scene("a.tif", fitted)).encoding
    if taken is None:
        with pytest.raises(InputError, match="in that order with --features") as refusal:
            open_data(scene("b.tif", new), features, like=like)
        assert not isinstance(refusal.value, AbsentColumns)  # which `missing="impute"` would fill
    else:
        assert_array_equal(matrix(open_data(scene("b.tif", new), features, like=like)), PIXELS[:, taken])


def test_bands_that_the_fit_picked_by_number_are_picked_again(matrix):
    fitted = open_data(write("a.tif", BANDS), ["4", "2"])
    for features in (None, fitted.features):
        again = open_data("a.tif", features, like=fitted.encoding, like_features=fitted.features)
        assert_array_equal(matrix(again), PIXELS[:, [3, 1]])


def test_a_named_band_that_is_absent_is_named():
    like = open_data(write("a.tif", BANDS[:2], ["red", "nir"])).encoding
    with pytest.raises(AbsentColumns, match="'nir'"):
        open_data(write("b.tif", BANDS[:2], ["red", "blue"]), like=like)


def test_a_scene_with_other_pixels_is_refused():
    fitted, near, far = (open_data(write(f"{n}.tif", BANDS, **place(n))).grid for n in (10, 11, 20))
    near.check_pixel_size(fitted, "near")
    with pytest.raises(InputError, match="far are 20 wide, and the fitted ones 10"):
        far.check_pixel_size(fitted, "far")

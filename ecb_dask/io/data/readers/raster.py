"""Reads what GDAL opens: one file of bands, several files of one scene, or a Sentinel-2 product."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from os.path import commonpath, relpath, splitext
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.data.grid import RESAMPLE, Grid
from ecb_dask.io.data.readers.cube import Layer, cube_dataset
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.locations import exists, filesystem, listing, reading, require
from ecb_dask.kernels.arrays import Array

rasterio, WarpedVRT = require("rasterio"), require("rasterio.vrt").WarpedVRT

# GDAL loses the errors of its own threads and of its shortcuts, and would cache an object for good.
STRICT: dict[str, Any] = {"GDAL_NUM_THREADS": 1, "GDAL_ONE_BIG_READ": 0, "GDAL_PNG_WHOLE_IMAGE_OPTIM": 0}
STRICT |= {"GDAL_ERROR_ON_LIBJPEG_WARNING": True, "CPL_VSIL_CURL_NON_CACHED": "/vsis3/"}
OPAQUE = (255, 32767, 65535)
PRODUCT_FILE = re.compile(r"(?P<product>.*)/GRANULE/.*_B0?(?P<band>\d+|8A)(_\d0m)?\.jp2")


class Raster(Layer):
    """One file's bands, with their scales, offsets and no-data applied."""

    def __init__(self, path: str) -> None:
        self.path, self.name, self.warp = path, path, dict[str, Any]()
        with open_raster(path) as raster:
            _check(raster, path)
            self.grid, self.tile_lines = _grid(raster), raster.block_shapes[0][0]
            self.crs, self.transform, self.numbers = raster.crs, raster.transform, raster.indexes
            self.scales, self.offsets = np.array(raster.scales), np.array(raster.offsets)
            self.files = [name.replace("/vsis3/", "s3://") for name in raster.files]  # with side files
            described = len(set(raster.descriptions) - {None, ""}) == raster.count
            self.bands = list(raster.descriptions if described else map(str, raster.indexes))
            self.has_alpha = _has_alpha(raster)
            packing = " ".join([raster.driver, *raster.tags(ns="IMAGE_STRUCTURE").values()])
            self.is_lossy = bool(re.search(r"\b(JPEG|LOSSY)\b", packing))

    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        return self.window(range(top, bottom), range(self.grid.shape[1]), bands)

    def window(self, lines: range, columns: range, bands: Sequence[int]) -> Array:
        spans = (lines.start, lines.stop), (columns.start, columns.stop)
        view = partial(WarpedVRT, **self.warp) if self.warp else nullcontext
        with open_raster(self.path) as file, view(file) as raster:
            masked = rasterio.enums.MaskFlags.alpha not in raster.mask_flag_enums[0]
            read = partial(raster.read, window=spans, out_shape=(len(lines), len(columns)), masked=masked)
            numbers = [self.numbers[band] for band in bands]
            values = read(numbers) if len(set(raster.dtypes)) == 1 else np.ma.stack([*map(read, numbers)])
            if self.has_alpha:
                is_colour = np.less(numbers, raster.count)[:, None, None]
                values = np.ma.array(values, mask=is_colour & (read(raster.count) == 0))
        values, scales, offsets = values.reshape(len(bands), -1).T, self.scales[bands], self.offsets[bands]
        return values * scales + offsets if (scales != 1).any() or offsets.any() else values

    def refine(self, fine: "Raster") -> None:
        """Resample this raster to a finer one's grid, by nearest neighbour."""
        height, width = fine.grid.shape
        change = np.linalg.solve(*(np.reshape(raster.transform, (3, 3)) for raster in (self, fine)))
        corners = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]]) @ change[1::-1].T
        if self.crs != fine.crs or corners.min() < -1 or (corners - 1 > self.grid.shape).any():
            raise InputError(f"{self.name} has another CRS or extent than {fine.name}; {RESAMPLE}.")
        self.grid, self.tile_lines = fine.grid, fine.tile_lines
        self.warp = {"transform": fine.transform, "width": width, "height": height}
        self.warp |= {"dtype": "float32", "nodata": np.nan, "UNIFIED_SRC_NODATA": "NO"}


class SentinelBand(Raster):
    """One band of a Sentinel-2 product, whose metadata gives the offset and says that 0 is no-data."""

    def __init__(self, path: str, number: int, tags: dict[str, str]) -> None:
        super().__init__(path)
        self.name, self.bands, self.numbers = tags["BANDNAME"], [tags["BANDNAME"]], [number]
        self.tile_lines = 1024  # as its JPEG 2000 files have, which the driver does not pass on
        self.offset = np.float32(tags.get("BOA_ADD_OFFSET", tags.get("RADIO_ADD_OFFSET", 0)))

    def window(self, lines: range, columns: range, bands: Sequence[int]) -> Array:
        return np.ma.masked_equal(super().window(lines, columns, bands), 0) + self.offset


@contextmanager
def open_raster(location: str) -> Iterator[Any]:
    """Yield an open raster. GDAL reads S3 by itself, and is pointed at the store that s3fs lists."""
    options: dict[str, Any] = dict(STRICT)
    if "s3://" in location:
        store = filesystem("s3://")[0]
        scheme, _, host = store.s3.meta.endpoint_url.partition("://")
        options |= {"AWS_NO_SIGN_REQUEST": True} if store.anon else {}
        if not host.endswith(".amazonaws.com"):
            options |= {"AWS_S3_ENDPOINT": host, "AWS_HTTPS": scheme == "https", "AWS_VIRTUAL_HOSTING": False}
    with reading(location), rasterio.Env(rasterio.session.DummySession(), **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            raster = rasterio.open(location.replace("s3://", "/vsis3/"))
        with raster:
            yield raster


def is_our_map(location: str) -> bool:
    """Tell whether a raster is a map that `ecb export` wrote."""
    with open_raster(location) as raster:
        return bool(raster.tags().get("TIFFTAG_SOFTWARE") == "ecb-dask")


def open_dataset(request: Request) -> Dataset:
    """Open rasters as the bands of one scene, on the grid of the finest."""
    paths, rasters = list(request.files), list[Raster]()
    stems = [PurePosixPath(path).stem for path in paths]
    if len(set(stems)) < len(stems):
        stems = [splitext(relpath(path, commonpath(paths)))[0] for path in paths]
    for path, stem in zip(paths, stems, strict=True):
        rasters += (found := _sentinel_bands(path) or [Raster(path)])
        for raster in found if len(paths) > 1 else ():
            is_alone = len(raster.bands) == 1 and not isinstance(raster, SentinelBand)
            raster.bands = [stem] if is_alone else [f"{stem}/{band}" for band in raster.bands]
            raster.name = stem if len(found) == 1 else raster.bands[0]
    areas = {
        raster: abs(raster.transform.determinant) for raster in rasters if not raster.transform.is_identity
    }
    if len(paths) > 1 and not (areas or request.features or request.like):
        raise InputError(
            f"The pictures in {request.path} have no coordinates, so nothing says that they show one scene; "
            "if they are its bands, add --features '*', and otherwise give one picture."
        )
    finest = min(areas, key=areas.__getitem__, default=rasters[0])
    for coarse in [raster for raster in areas if areas[raster] > 1.01 * areas[finest]]:
        coarse.refine(finest)
    parts = {
        name: facts for raster in rasters for file in raster.files for name, facts in listing(file).items()
    }
    request = replace(request, files={**parts, **request.files})
    return cube_dataset(request, rasters, request.features or [raster.name for raster in rasters], {})


def _sentinel_bands(path: str) -> list[Raster]:
    """Return a Sentinel-2 product's spectral bands, or the one band that a file inside a product is.

    Any other raster gives none.
    """
    inside, bands = PRODUCT_FILE.fullmatch(path), list[tuple[str, int, Any]]()
    products = [f"{inside['product']}/MTD_MSIL{level}.xml" for level in ("2A", "1C")] if inside else []
    with open_raster(next(filter(exists, products), path)) as product:
        parts = product.subdatasets if product.driver == "SENTINEL2" else []
    for part in [part.replace("/vsis3/", "s3://") for part in parts if ":TCI:" not in part]:
        with open_raster(part) as raster:
            # GDAL would read a band whose file was not downloaded as zeros.
            present = {f"B{match['band']}" for match in map(PRODUCT_FILE.fullmatch, raster.files) if match}
            for number, tags in ((number, raster.tags(number)) for number in raster.indexes):
                if inside and tags["BANDNAME"] == f"B{inside['band']}":
                    return [SentinelBand(path, 1, tags)]
                if tags["BANDNAME"] in present:
                    bands.append((part, number, tags))
    return [SentinelBand(*band) for band in bands]


def _check(raster: Any, path: str) -> None:
    if not raster.count:
        raise InputError(f"{path} only holds other rasters; gather its bands with gdalbuildvrt.")
    if "complex" in "".join(raster.dtypes):
        raise InputError(f"{path} holds complex numbers; save their amplitude, or each part, as bands.")
    if " ".join(raster.tags(ns="SUBDATASETS").values()).count(f"({raster.width}P x {raster.height}L") > 1:
        raise InputError(f"{path} has several pages; save them as bands, or each as a file of one folder.")
    if raster.driver == "ENVI" and (header := raster.tags(ns="ENVI")).get("file_compression", "0") == "0":
        size = raster.width * raster.height * raster.count * np.dtype(raster.dtypes[0]).itemsize
        if int(listing(path)[path][0]) < size + int(header.get("header_offset", 0)):  # GDAL would read zeros
            raise InputError(f"{path} is shorter than its header says; copy it again.")


def _grid(raster: Any) -> Grid:
    require("rioxarray")
    coords, transform = require("xarray").Dataset(), raster.transform
    if not transform.is_identity:
        if transform.b == transform.d == 0:
            y, x = (np.arange(length) + 0.5 for length in raster.shape)
            coords = coords.assign_coords(y=transform.f + transform.e * y, x=transform.c + transform.a * x)
        coords = coords.rio.write_transform(transform)
    return Grid(("y", "x"), raster.shape, coords.rio.write_crs(raster.crs) if raster.crs else coords)


def _has_alpha(raster: Any) -> bool:
    """Tell whether the last band is truly alpha, which is mostly opaque wherever it is not clear.

    GDAL tags any fourth band of bytes as alpha.
    """
    if raster.count == 1 or raster.colorinterp[-1].name != "alpha":
        return False
    alpha = raster.read(raster.count, out_shape=(min(raster.height, 256), min(raster.width, 256)))
    return bool(np.count_nonzero(np.isin(alpha, OPAQUE)) >= np.count_nonzero(alpha) / 2)

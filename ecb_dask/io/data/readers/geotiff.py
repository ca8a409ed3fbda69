"""GeoTIFF: one file of bands, or several files on one grid, such as one a band or a date."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.data.grid import Grid
from ecb_dask.io.data.readers.cube import Layer, cube_dataset
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.formats import SIDECARS
from ecb_dask.io.locations import filesystem, is_url, reading, require
from ecb_dask.kernels.arrays import Array

rasterio = require("rasterio")


class GeoTiff(Layer):
    def __init__(self, path: str, prefixed: bool = False) -> None:
        self.path, self.name = path, PurePosixPath(path).stem if prefixed else path
        with open_raster(self.path) as raster:
            self.grid, self.tile_lines = _grid(raster), raster.block_shapes[0][0]
            described = len(set(raster.descriptions) - {None, ""}) == raster.count
            self.bands = list(raster.descriptions if described else map(str, raster.indexes))
            self.masked = not _alpha_is_data(raster)
            pages = " ".join(raster.tags(ns="SUBDATASETS").values())
            if pages.count(f"({raster.width}P x {raster.height}L") > 1:
                raise InputError(
                    f"{path} has several pages; save them as bands, or each as a file of one folder."
                )
        if prefixed:
            self.bands = [self.name] if len(self.bands) == 1 else [f"{self.name}/{own}" for own in self.bands]

    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        with open_raster(self.path) as raster:
            window = ((top, bottom), (0, raster.width))
            values = raster.read([band + 1 for band in bands], window=window, masked=self.masked)
            scales, offsets = np.array(raster.scales)[bands], np.array(raster.offsets)[bands]
        values = values.reshape(len(bands), -1).T
        return values * scales + offsets if (scales != 1).any() or offsets.any() else values


@contextmanager
def open_raster(location: str) -> Iterator[Any]:
    fs, path = filesystem(location)
    with reading(location), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        raster = rasterio.open(path, opener=fs if is_url(location) else None)
    with reading(location), raster:
        yield raster


def open_dataset(request: Request) -> Dataset:
    paths = [path for path in request.files if not path.endswith(SIDECARS)]
    layers = [GeoTiff(path, prefixed=len(paths) > 1) for path in paths]
    return cube_dataset(request, layers, request.features or [layer.name for layer in layers], {})


def _grid(raster: Any) -> Grid:
    require("rioxarray")
    coords, transform = require("xarray").Dataset(), raster.transform
    if not transform.is_identity:
        if transform.b == transform.d == 0:
            y, x = (np.arange(length) + 0.5 for length in raster.shape)
            coords = coords.assign_coords(y=transform.f + transform.e * y, x=transform.c + transform.a * x)
        coords = coords.rio.write_transform(transform)
    return Grid(("y", "x"), raster.shape, coords.rio.write_crs(raster.crs) if raster.crs else coords)


def _alpha_is_data(raster: Any) -> bool:
    """GDAL tags any fourth band of bytes as alpha. A true one is opaque wherever it is not clear."""
    if rasterio.enums.MaskFlags.alpha not in raster.mask_flag_enums[0]:
        return False
    alpha = raster.read(raster.count, out_shape=(min(raster.height, 256), min(raster.width, 256)))
    return bool(np.count_nonzero(np.isin(alpha, [255, 65535])) < np.count_nonzero(alpha) / 2)

"""GeoTIFF: one file of bands, or several files on one grid, such as one a band or a date."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ecb_dask.io.data.readers.cube import Layer, cube_dataset, unscaled
from ecb_dask.io.data.readers.dataset import Dataset, Grid, Request
from ecb_dask.io.locations import filesystem, is_url, require
from ecb_dask.kernels.arrays import Array

rasterio = require("rasterio", "formats")


class GeoTiff(Layer):
    def __init__(self, path: str, prefixed: bool = False) -> None:
        self.path, self.name = path, PurePosixPath(path).stem if prefixed else path
        with open_raster(self.path) as raster:
            self.shape, self.tile_lines = raster.shape, raster.block_shapes[0][0]
            described = len(set(raster.descriptions) - {None, ""}) == raster.count
            bands = list(raster.descriptions if described else map(str, raster.indexes))
        self.bands = (
            bands if not prefixed else [self.name] if len(bands) == 1 else [f"{self.name}/{b}" for b in bands]
        )

    def grid(self) -> Grid:
        require("rioxarray", "formats")
        coords = require("xarray", "formats").Dataset()
        with open_raster(self.path) as raster:
            transform, crs = raster.transform, raster.crs
        if not transform.is_identity:
            if transform.b == transform.d == 0:
                y, x = (np.arange(length) + 0.5 for length in self.shape)
                coords = coords.assign_coords(
                    y=transform.f + transform.e * y, x=transform.c + transform.a * x
                )
            coords = coords.rio.write_transform(transform)
        return Grid(("y", "x"), self.shape, coords.rio.write_crs(crs) if crs else coords)

    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        with open_raster(self.path) as raster:
            window = ((top, bottom), (0, self.shape[1]))
            values = raster.read([band + 1 for band in bands], window=window, masked=True)
            scales, offsets = (np.array(own)[bands, None, None] for own in (raster.scales, raster.offsets))
        return unscaled(values, scales, offsets)


@contextmanager
def open_raster(location: str) -> Iterator[Any]:
    fs, path = filesystem(location)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        raster = rasterio.open(path, opener=fs if is_url(location) else None)
    with raster:
        yield raster


def open_dataset(request: Request) -> Dataset:
    paths = list(request.files)
    layers = [GeoTiff(path, prefixed=len(paths) > 1) for path in paths]
    return cube_dataset(request, layers, request.features or [layer.name for layer in layers], {})

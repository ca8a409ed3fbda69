"""What GDAL opens: one file of bands, or several files of one scene, such as one a band or a date."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.data.grid import RESAMPLE, Grid
from ecb_dask.io.data.readers.cube import Layer, cube_dataset
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.formats import SIDECARS
from ecb_dask.io.locations import filesystem, is_url, listing, reading, require
from ecb_dask.io.values import some, warn
from ecb_dask.kernels.arrays import Array

rasterio = require("rasterio")


class Raster(Layer):
    def __init__(self, path: str, prefixed: bool = False) -> None:
        self.path, self.name = path, PurePosixPath(path).stem if prefixed else path
        with open_raster(self.path) as raster:
            if not raster.count:
                raise InputError(f"{path} only holds other rasters; gather its bands with gdalbuildvrt.")
            if "complex" in raster.dtypes[0]:
                raise InputError(
                    f"{path} holds complex numbers; save their amplitude, or each part, as bands."
                )
            self.grid, self.tile_lines = _grid(raster), raster.block_shapes[0][0]
            self.crs, self.transform = raster.crs, raster.transform
            # A VRT's sources and ENVI's header are part of the data.
            self.parts = [] if raster.driver == "GTiff" or is_url(path) else raster.files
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


class Refined(Layer):
    """A coarse raster on a finer one's grid. A pixel takes the values of the one that holds its centre."""

    def __init__(self, coarse: Raster, fine: Raster) -> None:
        self.coarse, self.name, self.bands = coarse, coarse.name, coarse.bands
        self.grid, self.tile_lines = fine.grid, fine.tile_lines
        change = np.linalg.solve(*(np.reshape(own.transform, (3, 3)) for own in (coarse, fine)))
        self.lines, self.columns = (
            np.floor(change[axis, 2] + change[axis, axis] * (np.arange(length) + 0.5)).astype(int)
            for axis, length in zip((1, 0), fine.grid.shape, strict=True)
        )
        # An odd number of fine pixels may reach into one coarse pixel more than there is.
        covers = min(self.lines.min(), self.columns.min()) >= -1 and np.all(
            np.less_equal([self.lines.max(), self.columns.max()], coarse.grid.shape)
        )
        if coarse.crs != fine.crs or not np.allclose(change[[0, 1], [1, 0]], 0) or not covers:
            raise InputError(f"{coarse.name} has another CRS, angle or extent than {fine.name}; {RESAMPLE}.")

    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        height, width = self.coarse.grid.shape
        lines, columns = self.lines[top:bottom].clip(0, height - 1), self.columns.clip(0, width - 1)
        values = self.coarse.strip(lines.min(), lines.max() + 1, bands).reshape(-1, width, len(bands))
        return values[np.ix_(lines - lines.min(), columns)].reshape(-1, len(bands))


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
    rasters = [Raster(path, prefixed=len(paths) > 1) for path in paths]
    parts = {name: facts for own in rasters for part in own.parts for name, facts in listing(part).items()}
    request = replace(request, files={**request.files, **parts})
    areas = {own: abs(own.transform.determinant) for own in rasters if not own.transform.is_identity}
    finest = min(areas, key=areas.__getitem__, default=rasters[0])
    coarse = [own for own in areas if areas[own] > 1.01 * areas[finest]]
    layers = [Refined(own, finest) if own in coarse else own for own in rasters]
    if coarse:
        warn(
            f"The coarser pixels of {some([own.name for own in coarse])} are repeated to fill the grid of "
            f"{finest.name!r}, whose pixels are {abs(finest.transform.a):g} wide."
        )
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

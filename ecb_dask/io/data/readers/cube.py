"""What cubes share: a pixel is a row, its bands and dates are features, and no-data is NaN."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ecb_dask.blocks import Source
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.columns import BATCH_ROWS, Column, even_bounds, overlaps
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.readers.dataset import Dataset, Grid, Request
from ecb_dask.io.locations import require
from ecb_dask.kernels.arrays import Array

STRIP_VALUES = 2**25  # a line of tiles that holds more is read in several strips


class Layer(ABC):
    """A variable or a file, with one or more bands. It travels to the workers."""

    name: str
    bands: list[str]
    shape: tuple[int, int]
    tile_lines: int

    @abstractmethod
    def grid(self) -> Grid: ...

    @abstractmethod
    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        """Some bands of lines `top:bottom`, as (band, line, pixel), with no-data masked."""


class CubeSource(Source):
    def __init__(self, layers: Sequence[Layer], places: Array) -> None:
        self.height, self.width = layers[0].shape
        self.n_rows, self.n_features = self.height * self.width, len(places)
        starts = np.cumsum([0, *(len(layer.bands) for layer in layers)])
        owners = np.searchsorted(starts, places, "right") - 1
        self.parts = [
            (layers[i], owners == i, (places[owners == i] - starts[i]).tolist()) for i in np.unique(owners)
        ]
        tile = min(max(layer.tile_lines for layer in layers), self.height)
        most = max(STRIP_VALUES // (self.width * self.n_features), 1)
        self.lines = -(-tile // -(-tile // most))

    def chunk_bounds(self) -> Array:
        return even_bounds(self.n_rows, self.lines * self.width)

    def read(self, start: int, stop: int) -> Array:
        top, bottom = start // self.width, -(-stop // self.width)
        block = np.empty(((bottom - top) * self.width, self.n_features), np.float32)
        for layer, columns, bands in self.parts:
            strip = layer.strip(top, bottom, bands)
            block = block.astype(np.result_type(block, strip), copy=False)
            block[:, columns] = np.ma.filled(strip.astype(block.dtype), np.nan).reshape(len(bands), -1).T
        return block[start - top * self.width : stop - top * self.width]


class LayerColumn(Column):
    """A raster of labels."""

    def __init__(self, layer: Layer, flipped: bool = False) -> None:
        self.layer, self.name, self.flipped = layer, layer.name, flipped
        self.height, self.width = layer.shape
        self.n_rows = self.height * self.width
        self.lines = max(BATCH_ROWS // (self.width * layer.tile_lines), 1) * layer.tile_lines

    def bounds(self) -> Array:
        return even_bounds(self.n_rows, self.lines * self.width)

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        for i, low, high in overlaps(self.bounds(), start, stop):
            top, bottom = i * self.lines, min((i + 1) * self.lines, self.height)
            if self.flipped:
                yield self.layer.strip(self.height - bottom, self.height - top, [0])[0, ::-1].ravel()[
                    low:high
                ]
            else:
                yield self.layer.strip(top, bottom, [0]).ravel()[low:high]


def cube_dataset(
    request: Request, layers: Sequence[Layer], wanted: Sequence[str], columns: Mapping[str, Column]
) -> Dataset:
    """`wanted` names layers or bands."""
    grid = layers[0].grid()
    for layer in layers[1:]:
        if is_flipped(layer, grid):
            raise InputError(f"{layer.name} is upside down beside {layers[0].name}; give them one grid.")
    names = [band for layer in layers for band in layer.bands]
    parts = {layer.name: layer.bands for layer in layers} | {band: [band] for band in names}
    like = request.like
    if like is None or not set(like.feature_names) <= set(names):
        request.check_names(wanted, list(parts), "--features")
        chosen = list(dict.fromkeys(band for name in wanted for band in parts[name]))
    if like is None:
        encoding = Encoding.numeric(chosen)
    elif set(like.feature_names).isdisjoint(names) and len(chosen) == len(like.feature_names):
        message = (
            f"The bands of {request.path} have other names than the fitted ones, and are taken in order."
        )
        warnings.warn(message, InputWarning, stacklevel=2)
        encoding = like
    else:
        encoding, chosen = request.match(names)[0], list(like.feature_names)
    source = CubeSource(layers, Encoding.numeric(chosen).locate(names))
    if request.id:
        raise InputError(f"{request.path} is a cube, whose pixels have coordinates; leave out --id.")
    rows = request.rows(source, chosen, encoding=encoding)
    return Dataset(request.path, rows, encoding, columns=columns, grid=grid, features=request.features)


def is_flipped(layer: Layer, grid: Grid) -> bool:
    """Whether the layer's lines run the other way. Any other difference from the grid is refused."""
    own = layer.grid()
    remedy = "resample it to the data's grid, as with rioxarray's reproject_match"
    if own.shape != grid.shape:
        raise InputError(f"{layer.name} has {own.shape} pixels, but the data has {grid.shape}; {remedy}.")
    if own.crs and grid.crs and own.crs != grid.crs and _parse(own.crs) != _parse(grid.crs):
        raise InputError(f"{layer.name} has another CRS than the data; {remedy}.")
    flipped = False
    for axis, (mine, theirs) in enumerate(zip(own.dims, grid.dims, strict=True)):
        if mine in own.coords and theirs in grid.coords:
            a, b = own.coords[mine].values, grid.coords[theirs].values
            slack = np.ptp(b) / len(b) / 4
            if not np.allclose(a, b, rtol=0, atol=slack):
                flipped = axis == 0 and np.allclose(a[::-1], b, rtol=0, atol=slack)
                if not flipped:
                    raise InputError(
                        f"{layer.name} starts at {mine} = {a[0]}, but the data at {b[0]}; {remedy}."
                    )
    return flipped


def unscaled(values: Array, scale: Any, offset: Any) -> Array:
    """What packed numbers stand for. Those that are not packed keep their type."""
    return values if np.all(scale == 1) and not np.any(offset) else values * np.float64(1) * scale + offset


def _parse(wkt: str) -> object:
    return require("rasterio.crs", "formats").CRS.from_wkt(wkt)

"""What cubes share: a pixel is a row, its bands and dates are features, and no-data is NaN."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ecb_dask.blocks import Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import BATCH_ROWS, Column, even_bounds, overlaps
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.grid import RESAMPLE, Grid
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.values import warn
from ecb_dask.kernels.arrays import Array

STRIP_VALUES = 2**25  # a line of tiles that holds more is read in several strips


class Layer(ABC):
    """A variable or a file, with one or more bands. It travels to the workers."""

    name: str
    bands: list[str]
    grid: Grid
    tile_lines: int

    @abstractmethod
    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        """Lines `top:bottom`, with a row a pixel and a column for each of `bands`. No-data may be masked."""

    def places_on(self, grid: Grid) -> list[Array]:
        """Which of its lines and columns are the grid's, all of which it must have."""
        if self.grid.shape != grid.shape:
            raise InputError(
                f"{self.name} has {self.grid.shape} pixels, but the data {grid.shape}; {RESAMPLE}."
            )
        return grid.places_in(self.grid, self.name)


class CubeSource(Source):
    def __init__(self, layers: Sequence[Layer], places: Array) -> None:
        self.height, self.width = layers[0].grid.shape
        self.n_rows, self.n_features = self.height * self.width, len(places)
        starts = np.cumsum([0, *(len(layer.bands) for layer in layers)])
        owners = np.searchsorted(starts, places, "right") - 1
        self.parts = [
            (layers[i], owners == i, (places[owners == i] - starts[i]).tolist()) for i in np.unique(owners)
        ]
        tile = min(max(layer.tile_lines for layer in layers), self.height)
        most = max(STRIP_VALUES // (self.width * self.n_features), 1)
        lines = -(-tile // -(-tile // most))
        self.bounds = even_bounds(self.n_rows, lines * self.width)

    def read(self, start: int, stop: int) -> Array:
        top, bottom = start // self.width, -(-stop // self.width)
        block = np.zeros(((bottom - top) * self.width, self.n_features), np.float32)
        for layer, columns, bands in self.parts:
            strip = layer.strip(top, bottom, bands)
            block = block.astype(np.result_type(block, strip), copy=False)
            block[:, columns] = np.ma.filled(strip.astype(block.dtype), np.nan)
        return block[start - top * self.width : stop - top * self.width]


class LayerColumn(Column):
    """A raster of labels."""

    def __init__(self, layer: Layer, grid: Grid) -> None:
        self.layer, self.name, self.places = layer, layer.name, layer.places_on(grid)
        self.height, self.width = grid.shape
        self.n_rows = self.height * self.width
        self.lines = max(BATCH_ROWS // (self.width * layer.tile_lines), 1) * layer.tile_lines
        self.step = self.lines * self.width

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        for i, low, high in overlaps(self.bounds(), start, stop):
            lines = self.places[0][i * self.lines : (i + 1) * self.lines]
            strip = self.layer.strip(lines.min(), lines.max() + 1, [0]).reshape(-1, self.width)
            yield strip[np.ix_(lines - lines.min(), self.places[1])].ravel()[low:high]


def cube_dataset(
    request: Request, layers: Sequence[Layer], wanted: Sequence[str], columns: Mapping[str, Column]
) -> Dataset:
    """`wanted` names layers or bands."""
    grid = layers[0].grid
    for layer in layers[1:]:
        if any(own[0] > own[-1] for own in layer.places_on(grid)):
            raise InputError(f"{layer.name} is flipped beside {layers[0].name}; give them one grid.")
    names = [band for layer in layers for band in layer.bands]
    parts = {layer.name: layer.bands for layer in layers} | {band: [band] for band in names}
    like = request.like
    if like is None or not set(like.feature_names) <= set(names):
        request.check_names(wanted, list(parts), "--features")
        chosen = list(dict.fromkeys(band for name in wanted for band in parts[name]))
    encoding = like or Encoding.numeric(chosen)
    if like and set(like.feature_names).isdisjoint(names) and len(chosen) == len(like.feature_names):
        warn(f"The bands of {request.path} are not named as the fitted ones, and are taken in order.")
    else:
        chosen = list(encoding.feature_names)
    source = CubeSource(layers, Encoding.numeric(chosen).locate(names))
    if request.id:
        raise InputError(f"{request.path} is a cube, whose pixels have coordinates; leave out --id.")
    rows = request.rows(source, chosen, encoding=encoding)
    return Dataset(request.path, rows, encoding, columns=columns, grid=grid, features=request.features)

"""What cubes share: a pixel is a row, its bands and dates are features, and no-data is NaN."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ecb_dask.blocks import Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import BATCH_ROWS, Column, even_bounds, overlaps
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.grid import RESAMPLE, Grid
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.zarr_arrays import all_fill
from ecb_dask.io.values import some
from ecb_dask.kernels.arrays import Array

STRIP_VALUES = 2**25  # a line of tiles that holds more is read in several strips
SCENE = re.compile(r"\d{6,}|(?<!\d)(19|20)\d\d([-_.]\d\d){0,2}(?!\d)|T\d\d[A-Z]{3}")  # dates, tiles' codes
POSITION = re.compile(r"(?<![^/])\d+(?![^/])")  # of a band or a date that has no name


class Layer(ABC):
    """A variable or a file with one or more bands. It is sent to workers, so it holds no open file."""

    name: str
    bands: list[str]
    grid: Grid
    tile_lines: int
    tile_columns = 1
    array: Any = None  # in zarr, if its absent chunks read as a number
    fill = np.nan  # that number
    has_alpha = False  # as its last band, which is a feature only on request
    is_lossy = False

    @abstractmethod
    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        """Read lines `top:bottom` as a matrix (pixels, `bands`). No-data may be masked."""

    def window(self, lines: range, columns: range, bands: Sequence[int]) -> Array:
        """Read only these lines and columns, as `strip` does. With steps, a file's overview may be used."""
        strip = self.strip(lines[0], lines[-1] + 1, bands).reshape(-1, self.grid.shape[1], len(bands))
        return strip[:: lines.step, columns].reshape(-1, len(bands))

    def places_on(self, grid: Grid) -> list[Array]:
        """Return which of its lines and columns are the grid's. It must have all of them."""
        if self.grid.shape != grid.shape:
            raise InputError(
                f"{self.name} has {self.grid.shape} pixels, but the data {grid.shape}; {RESAMPLE}."
            )
        return grid.places_in(self.grid, self.name)


class CubeSource(Source):
    """Reads the chosen bands of several layers as rows of features."""

    def __init__(self, layers: Sequence[Layer], places: Array, is_whole: bool) -> None:
        self.height, self.width = layers[0].grid.shape
        self.n_rows, self.n_features = self.height * self.width, len(places)
        starts = np.cumsum([0, *(len(layer.bands) for layer in layers)])
        owners = np.searchsorted(starts, places, "right") - 1
        self.parts = [
            (layers[i], owners == i, (places[owners == i] - starts[i]).tolist()) for i in np.unique(owners)
        ]
        self.fill = np.array([np.nan if is_whole else layers[i].fill for i in owners])
        self.tile = np.max([(layer.tile_lines, layer.tile_columns) for layer in layers], axis=0)
        tile = min(int(self.tile[0]), self.height)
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
        if not np.isnan(self.fill).any():
            lines, columns = np.arange(top, bottom) // self.tile[0], np.arange(self.width) // self.tile[1]
            tiles = np.add.outer((lines - lines[0]) * self.width, columns).ravel()
            block[all_fill(block, self.fill, tiles)] = np.nan
        return block[start - top * self.width : stop - top * self.width]

    def window(self, lines: range, columns: range, features: Sequence[int]) -> Array:
        """Read some features of some lines and columns for a picture, as a matrix (pixels, features)."""
        values = np.empty((len(lines) * len(columns), len(features)), np.float32)
        for layer, is_in_layer, bands in self.parts:
            if (wanted := is_in_layer[list(features)]).any():
                chosen = np.take(bands, np.cumsum(is_in_layer)[list(features)][wanted] - 1).tolist()
                window = layer.window(lines, columns, chosen)
                values[:, wanted] = np.ma.filled(window.astype(np.float32), np.nan)
        return values


class LayerColumn(Column):
    """A raster of labels."""

    def __init__(self, layer: Layer, grid: Grid) -> None:
        if layer.is_lossy:
            raise InputError(f"{layer.name} is lossy, which blurs classes; give the original as PNG or TIFF.")
        self.layer, self.name, self.places = layer, layer.name, layer.places_on(grid)
        (self.height, self.width), self.array, self.empty = grid.shape, layer.array, None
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
    """Make a data set of layers on one grid. `wanted` has names of layers or bands, or patterns for them."""
    grid = layers[0].grid
    for layer in layers[1:]:
        if any(axis[0] > axis[-1] for axis in layer.places_on(grid)):
            raise InputError(f"{layer.name} is flipped beside {layers[0].name}; give them one grid.")
    names = [band for layer in layers for band in layer.bands]
    parts = {layer.name: layer.bands[: len(layer.bands) - layer.has_alpha] for layer in layers}
    found = {pattern: [name for name in parts if fnmatchcase(name, pattern)] for pattern in wanted}
    parts |= {band: [band] for band in names}
    wanted = [name for entry in wanted for name in ([entry] if entry in parts else found[entry] or [entry])]
    request.check_names(wanted, list(parts), "--features")
    chosen = list(dict.fromkeys(band for name in wanted for band in parts[name]))
    encoding = request.like or Encoding.numeric(chosen)
    if request.like:
        more = set() if request.features else set(encoding.feature_names).intersection(names)
        offered = [*chosen, *sorted(more.difference(chosen))]
        chosen = fitted_bands(request.path, offered, encoding, request.features, request.like_features)
    source = CubeSource(layers, Encoding.numeric(chosen).locate(names), request.is_whole)
    if request.id:
        raise InputError(f"{request.path} is a cube, whose pixels have coordinates; leave out --id.")
    rows = request.rows(source, chosen, encoding=encoding)
    return Dataset(request.path, rows, encoding, columns=columns, grid=grid, features=request.features)


def fitted_bands(
    path: str, offered: Sequence[str], like: Encoding, asked: Sequence[str] = (), picked: Sequence[str] = ()
) -> list[str]:
    """Pick from the `offered` bands those that stand for the fitted ones, in the fitted order.

    `asked` is the value of `--features` now, and `picked` is its value in the fit.
    """
    fitted = like.feature_names
    wanted, keys = (fitted, offered) if set(fitted) <= set(offered) else map(_undated, (fitted, offered))
    # A position means the same only among as many, unless the fit picked it by its number.
    need, have, free = (Counter(POSITION.sub("#", key) for key in group) for group in (wanted, keys, picked))
    as_many = all(have[kind] in (0, need[kind]) or kind in free for kind in need)
    is_named = as_many and set(wanted) <= set(keys)
    if asked and len(offered) == len(fitted) and (not is_named or need.keys() - free == {"#"}):
        return list(offered)
    if is_named:
        return [offered[keys.index(key)] for key in wanted]
    if as_many and not set(fitted).isdisjoint(offered):
        return list(fitted)  # Looking them up names those that are absent.
    raise InputError(
        f"The {len(offered):,} bands of {path} ({some(offered)}) are not the {len(fitted):,} fitted ones "
        f"({some(fitted)}); name them alike, or list them in that order with --features ('*' takes all)."
    )


def _undated(names: Sequence[str]) -> list[str]:
    """Replace dates and tiles' codes in the names by a position among the names that are otherwise alike."""
    plain = {name: SCENE.sub("*", name) for name in sorted(names)}
    alike = {name: [other for other in plain if plain[other] == plain[name]] for name in names}
    return [name if plain[name] == name else f"{plain[name]}/{alike[name].index(name)}" for name in names]

"""A cube in netCDF, or that xarray wrote to zarr. Every axis but the two spatial ones makes bands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import zarr

from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers.cube import Layer, LayerColumn, cube_dataset
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.formats import reader_for
from ecb_dask.io.data.variables import band_names, exact_cells, grid_of, variables_of, xr
from ecb_dask.io.data.zarr_arrays import checked_listing, fill_of
from ecb_dask.io.locations import is_url, open_file, reading, require
from ecb_dask.io.stores import zarr_store
from ecb_dask.io.values import some, warn
from ecb_dask.kernels.arrays import Array


class VariableLayer(Layer):
    """A variable of a `cube` that xarray has opened lazily, without decoding it."""

    def __init__(self, path: str, variable: Any, dims: tuple[Any, ...], cube: Any, is_zarr: bool) -> None:
        self.path, self.name, self.variable = path, str(variable.name), variable.reset_coords(drop=True)
        self.grid, self.bands = grid_of(variable, dims, cube), band_names(variable, dims, self.name)
        chunks = variable.encoding.get("preferred_chunks", {})
        self.tile_lines, self.tile_columns = chunks.get(dims[0], 1), chunks.get(dims[1], 1)
        # A chunk that is all no-data is left out on purpose.
        if is_zarr and not np.isnan(fill := fill_of(array := zarr.open_array(zarr_store(path), mode="r"))):
            self.fill, self.array = fill.item(), array

    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        with reading(self.path):
            lines = self.variable.isel({self.grid.dims[0]: slice(top, bottom)}).load()
        return exact_cells(lines, self.grid.dims)[:, bands]


def cube_layers(path: str, is_zarr: bool = True) -> dict[str, VariableLayer]:
    """Open a cube lazily, and return each variable that lies on its grid."""
    options = {"decode_cf": False, "create_default_indexes": False, "cache": False}
    if is_zarr:
        cube = xr.open_dataset(zarr_store(path), engine="zarr", consolidated=False, **options)
    else:
        require("h5netcdf")
        cube = xr.open_dataset(open_file(path) if is_url(path) else path, **options)
    # Dates only count by position, and decoding a climate model's calendar would need cftime.
    dates = [
        name for name, variable in cube.variables.items() if " since " in str(variable.attrs.get("units"))
    ]
    cube = xr.decode_cf(cube.drop_vars(dates), mask_and_scale=False)
    variables, dims = variables_of(cube)
    if len(dims) != 2:
        raise InputError(f"{path} is no cube; name its axes y and x, or save it as a table.")
    return {
        str(variable.name): VariableLayer(f"{path}/{variable.name}", variable, dims, cube, is_zarr)
        for variable in variables
    }


def open_dataset(request: Request) -> Dataset:
    """Open a cube's variables as bands. Those with one band can also give labels."""
    first = next(iter(request.files))
    is_zarr = len(request.files) > 1 or reader_for(first) != "xarray_cube"
    layers = cube_layers(request.path if is_zarr else first, is_zarr)
    columns: dict[str, Column] = {
        name: LayerColumn(layer, layer.grid) for name, layer in layers.items() if len(layer.bands) == 1
    }
    free = [name for name in layers if request.is_feature(name)]
    if any(name not in columns for name in free) and not request.features:
        # Beside a stack of bands, a map of whole numbers is a mask or somebody's classes.
        maps = [name for name in free if name in columns and layers[name].variable.dtype.kind != "f"]
        free = [name for name in free if name not in maps]
        if maps and request.like is None:
            warn(f"{some(maps)} of {request.path} is not taken as a feature; name it with --features.")
    if not (free or request.features):
        raise InputError(f"{request.path} has no variable besides labels; give the bands as DATA.")
    for name in layers.keys() & {band.partition("/")[0] for band in request.features or free}:
        if layers[name].array is not None:
            checked_listing(layers[name].array)
    return cube_dataset(request, list(layers.values()), request.features or free, columns)

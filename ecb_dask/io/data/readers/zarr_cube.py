"""A cube that xarray wrote to zarr. Every axis apart from the two spatial ones makes bands."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import zarr

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers.cube import Layer, LayerColumn, cube_dataset, unscaled
from ecb_dask.io.data.readers.dataset import Dataset, Grid, Request
from ecb_dask.io.data.readers.zarr import spatial_dims
from ecb_dask.io.data.zarr_arrays import _warn_of_missing_chunks
from ecb_dask.io.locations import require
from ecb_dask.io.stores import zarr_store
from ecb_dask.io.values import some
from ecb_dask.kernels.arrays import Array

xr = require("xarray", "formats")

NO_DATA = ("_FillValue", "missing_value", "nodata")


class ZarrLayer(Layer):
    def __init__(self, path: str, variable: Any, dims: tuple[str, str]) -> None:
        self.path, self.name, self.dims = path, str(variable.name), dims
        self.shape, self.kind = (variable.sizes[dims[0]], variable.sizes[dims[1]]), variable.dtype.kind
        self.array: Any = zarr.open_array(zarr_store(f"{path}/{self.name}"), mode="r")
        self.axes = variable.get_axis_num(dims)
        self.tile_lines = self.array.chunks[self.axes[0]]
        self.scale, self.offset = variable.attrs.get("scale_factor", 1), variable.attrs.get("add_offset", 0)
        self.no_data = [variable.attrs[key] for key in NO_DATA if variable.attrs.get(key) is not None]
        axes = [_band_names(variable[dim].values) for dim in variable.dims if dim not in dims]
        self.bands = ["/".join([self.name, *own]) for own in itertools.product(*axes)]

    def grid(self) -> Grid:
        cube = _open(self.path)
        coords: dict[str, Any] = {
            dim: (dim, cube[dim].values, _plain(cube[dim].attrs)) for dim in self.dims if dim in cube
        }
        mapping = cube[self.name].attrs.get("grid_mapping", "spatial_ref")
        if mapping in cube:
            coords["spatial_ref"] = ((), np.array(0), _plain(cube[mapping].attrs))
        return Grid(self.dims, self.shape, xr.Dataset(coords=coords))

    def strip(self, top: int, bottom: int, bands: Sequence[int]) -> Array:
        lines = self.array[(*[slice(None)] * self.axes[0], slice(top, bottom))]
        values = np.moveaxis(lines, self.axes, (-2, -1)).reshape(-1, bottom - top, self.shape[1])[bands]
        # xarray's own masking would turn whole-numbered classes into floats.
        return np.ma.array(unscaled(values, self.scale, self.offset), mask=np.isin(values, self.no_data))


def zarr_layers(path: str) -> dict[str, ZarrLayer]:
    """The numeric variables that lie on the grid of the one with the most axes."""
    variables = sorted(_open(path).data_vars.values(), key=lambda own: (-own.ndim, str(own.name)))
    dims = next(filter(None, (spatial_dims(own.dims) for own in variables)), None)
    on_grid = [own for own in variables if dims and set(dims) <= set(own.dims) and own.dtype.kind in "biuf"]
    return {str(own.name): ZarrLayer(path, own, dims) for own in on_grid if dims}


def open_dataset(request: Request) -> Dataset:
    layers = zarr_layers(request.path)
    columns: dict[str, Column] = {
        name: LayerColumn(own) for name, own in layers.items() if len(own.bands) == 1
    }
    free = [name for name in layers if request.is_feature(name)]
    if any(name not in columns for name in free) and not request.features:
        # Beside a stack of bands, a map of whole numbers is a mask or somebody's classes.
        maps = [name for name in free if name in columns and layers[name].kind != "f"]
        free = [name for name in free if name not in maps]
        if maps and request.like is None:
            message = (
                f"{some(maps)} of {request.path} is not taken as a feature; if it is one, use --features."
            )
            warnings.warn(message, InputWarning, stacklevel=2)
    if not (free or request.features):
        raise InputError(f"{request.path} has no variable besides labels; give the bands as DATA.")
    for name in layers.keys() & {band.partition("/")[0] for band in request.features or free}:
        array = layers[name].array
        # A chunk that is all no-data is left out on purpose.
        if array.fill_value not in layers[name].no_data and array.fill_value == array.fill_value:
            _warn_of_missing_chunks(array, request.count_chunks(name))
    return cube_dataset(request, list(layers.values()), request.features or free, columns)


def _open(path: str) -> Any:
    options = {"mask_and_scale": False, "create_default_indexes": False, "consolidated": False}
    return xr.open_dataset(zarr_store(path), engine="zarr", cache=False, **options)


def _band_names(values: Array) -> list[str]:
    """Dates are numbered, so that a model serves another year."""
    numbered = values.dtype.kind == "M" or len(set(values.tolist())) < len(values)
    return [str(own) for own in (range(len(values)) if numbered else values.tolist())]


def _plain(attrs: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attrs.items() if key not in NO_DATA}

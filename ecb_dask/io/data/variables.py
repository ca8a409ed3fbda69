"""Turns xarray variables into a matrix. An image's pixels are the rows, and its other axes make bands."""

import itertools
from typing import Any

import dask.array as da
import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.grid import Grid, spatial_dims
from ecb_dask.io.data.readers.cube import fitted_bands
from ecb_dask.io.data.zarr_arrays import NO_DATA, decode, packing
from ecb_dask.io.locations import require

xr = require("xarray")


def variables_of(X: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """Return the variables that hold features, and the axes that their rows run along.

    They are those that share these axes with the variable that has the most.
    """
    if isinstance(X, xr.DataArray):
        variables = [X]
        dims = spatial_dims(X.dims) if X.ndim > 2 else X.dims[: X.ndim - 1]
    else:
        variables = sorted(X.data_vars.values(), key=lambda variable: (-variable.ndim, str(variable.name)))
        spatial = filter(None, (spatial_dims(variable.dims) for variable in variables))
        dims = next(spatial, variables[0].dims[:1] if variables else ())
        variables = [
            variable
            for variable in variables
            if set(dims) <= set(variable.dims) and variable.dtype.kind in "biuf"
        ]
    if not dims or not variables:
        raise InputError("X has too few dimensions of numbers; give rows and columns, or a cube of bands.")
    return variables, dims


def cells(variable: Any, dims: tuple[Any, ...]) -> Any:
    """Return a variable as a NumPy or Dask matrix of decoded values, with NaN for no-data."""
    if "scales" in variable.attrs or "offsets" in variable.attrs:
        raise InputError("The raster's bands are scaled one by one; open it with mask_and_scale=True.")
    values = decode(variable.transpose(*dims, ...).data, packing(variable.attrs))
    if isinstance(values, da.Array) and values.ndim > 1 and (len(dims), values.ndim) != (1, 2):
        # With whole lines in each chunk, reshaping moves no data between chunks.
        values = values.rechunk(("auto", *[-1] * (values.ndim - 1)))
    return values.reshape(int(np.prod(values.shape[: len(dims)])), int(np.prod(values.shape[len(dims) :])))


def exact_cells(variable: Any, dims: tuple[Any, ...]) -> Any:
    """Return the matrix of `cells` with no-data masked, so that classes that are whole numbers stay so."""
    values = cells(variable, dims)
    if values.dtype == variable.dtype or packing(variable.attrs).keys() - set(NO_DATA):
        return values
    ma: Any = da.ma if isinstance(values, da.Array) else np.ma
    return ma.masked_array(np.nan_to_num(values).astype(variable.dtype), np.isnan(values))


def band_names(variable: Any, dims: tuple[Any, ...], prefix: Any) -> list[str]:
    """Name a variable's bands. Dates are numbered instead, so that a model serves for another year."""
    axes = [] if prefix is None else [[prefix]]
    for values in (variable[dim].values for dim in variable.dims if dim not in dims):
        numbered = values.dtype.kind == "M" or len(set(values.tolist())) < len(values)
        axes.append(list(range(len(values))) if numbered else values.tolist())
    return ["/".join(map(str, parts)) for parts in itertools.product(*axes)]


def grid_of(variable: Any, dims: tuple[Any, ...], cube: Any) -> Grid:
    """Return a variable's grid. `cube` is whatever holds its coordinates and CRS."""
    mapping = variable.attrs.get("grid_mapping", variable.encoding.get("grid_mapping", "spatial_ref"))
    names = {dim: dim for dim in dims} | {"spatial_ref": mapping}
    coords = xr.Dataset()
    for name, coordinate in ((name, cube[stored]) for name, stored in names.items() if stored in cube):
        attrs = {key: value for key, value in coordinate.attrs.items() if key not in NO_DATA}
        coords.coords[name] = (name, coordinate.values, attrs) if name in dims else ((), np.array(0), attrs)
    return Grid((dims[0], dims[1]), (variable.sizes[dims[0]], variable.sizes[dims[1]]), coords)


def as_matrix(X: Any, like: Encoding | None = None) -> tuple[Any, list[str] | None, tuple[int, int] | None]:
    """Return the matrix, its columns' names if they have any, and the image's shape if it is one.

    Bands that stand for those of `like` take their names.
    """
    variables, dims = variables_of(X)
    shape = (X.sizes[dims[0]], X.sizes[dims[1]]) if len(dims) == 2 else None
    if isinstance(X, xr.Dataset):
        names = [name for variable in variables for name in band_names(variable, dims, variable.name)]
        matrix = np.concatenate([cells(variable, dims) for variable in variables], axis=1)
    elif any(X[dim].dtype.kind in "OUT" for dim in X.dims if dim not in dims):
        matrix, names = cells(X, dims), band_names(X, dims, X.name if shape else None)
    else:
        return cells(X, dims), None, shape
    if like and shape:
        renamed = dict(zip(fitted_bands("X", names, like), like.feature_names, strict=True))
        names = [renamed.get(name, name) for name in names]
    return matrix, names, shape


def per_row(raster: Any, X: Any, name: str) -> Any:
    """Flatten a raster of labels or groups into the order of X's rows. Anything else is left as it is."""
    (first, *_), dims = variables_of(X)
    if len(dims) == 1 or np.ndim(raster) < 2:
        return raster
    grid = grid_of(first, dims, X if isinstance(X, xr.Dataset) else X.coords)
    if isinstance(raster, xr.DataArray):
        axes = dims if set(dims) <= set(raster.dims) else raster.dims[-2:]
        places = grid.places_in(grid_of(raster, axes, raster.coords), name)
        return exact_cells(raster.isel(dict(zip(axes, places, strict=True))), axes).reshape(-1)
    if np.shape(raster) not in (grid.shape, (1, *grid.shape)):
        raise InputError(
            f"{name} has the shape {np.shape(raster)}, but X has {grid.shape} pixels; match them."
        )
    return raster.reshape(-1) if hasattr(raster, "reshape") else np.array(raster, object).ravel()

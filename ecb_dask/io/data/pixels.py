"""xarray objects in Python. A cube's pixels are rows, line by line, and its bands are features."""

import itertools
from typing import Any

import dask.array as da
import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers.zarr import spatial_dims
from ecb_dask.io.data.readers.zarr_cube import NO_DATA, _band_names
from ecb_dask.io.values import is_instance


def as_matrix(X: Any) -> tuple[Any, list[str] | None]:
    """A NumPy or Dask matrix with NaN for no-data, and its columns' names if it has any."""
    dims = _row_dims(X)
    if is_instance(X, "xarray", "Dataset"):
        variables = [own for _, own in sorted(X.data_vars.items()) if set(dims) <= set(own.dims)]
        matrix = np.concatenate([_flat(own, dims) for own in variables], axis=1)
        return matrix, [name for own in variables for name in _names(own, dims, [str(own.name)])]
    others = [dim for dim in X.dims if dim not in dims]
    named = any(dim in X.coords and X[dim].dtype.kind in "OUT" for dim in others)
    prefix = [] if X.name is None or len(dims) == 1 else [str(X.name)]
    return _flat(X, dims), _names(X, dims, prefix) if named else None


def grid_shape(X: Any) -> tuple[int, int] | None:
    dims = _row_dims(X)
    return (X.sizes[dims[0]], X.sizes[dims[1]]) if len(dims) == 2 else None


def per_row(raster: Any, X: Any, name: str) -> Any:
    """A raster of labels or groups on X's grid, in the order of X's rows. Anything else is left as it is."""
    dims = _row_dims(X)
    if len(dims) == 1 or np.ndim(raster) < 2:
        return raster
    shape = tuple(X.sizes[dim] for dim in dims)
    if is_instance(raster, "xarray", "DataArray") and set(dims) <= set(raster.dims):
        raster = _aligned(raster, X, dims, name).transpose(..., *dims)
    if np.shape(raster) not in (shape, (1, *shape)):
        raise InputError(
            f"{name} has the shape {np.shape(raster)}, but X has {shape} pixels; give one a pixel."
        )
    if not is_instance(raster, "xarray", "DataArray"):
        return raster.reshape(-1) if hasattr(raster, "reshape") else np.array(raster, object).ravel()
    values = _flat(raster.drop_attrs(), raster.dims[-2:])[:, 0]
    ma: Any = da.ma if isinstance(values, da.Array) else np.ma
    return ma.masked_array(values, np.isin(values, marks)) if (marks := _no_data(raster)) else values


def _row_dims(X: Any) -> tuple[Any, ...]:
    if is_instance(X, "xarray", "Dataset"):
        widest = max((own.dims for own in X.data_vars.values()), key=len, default=())
        dims = spatial_dims(widest) or widest[:1]
    else:
        dims = spatial_dims(X.dims) if X.ndim > 2 else X.dims[:1] if X.ndim == 2 else ()
    if not dims:
        raise InputError("X has too few dimensions; give rows and columns, or a cube of bands.")
    return dims


def _aligned(raster: Any, X: Any, dims: tuple[Any, ...], name: str) -> Any:
    for dim in dims:
        if dim in raster.coords and dim in X.coords and not np.array_equal(raster[dim], X[dim]):
            slack = np.ptp(X[dim].values) / X.sizes[dim] / 4
            try:
                raster = raster.sel({dim: X[dim].values}, method="nearest", tolerance=slack)
            except KeyError:
                raise InputError(
                    f"{name} has other {dim} coordinates than X; resample it to X's grid."
                ) from None
    return raster


def _flat(variable: Any, dims: tuple[Any, ...]) -> Any:
    values = variable.transpose(*dims, ...).data
    if marks := _no_data(variable):
        values = np.where(np.isin(values, marks), np.float32("nan"), values)
    if isinstance(values, da.Array) and values.ndim > 1 and (len(dims), values.ndim) != (1, 2):
        # With whole lines in each chunk, reshaping moves no data between chunks.
        values = values.rechunk(("auto", *[-1] * (values.ndim - 1)))
    n_rows = int(np.prod(values.shape[: len(dims)]))
    return values.reshape(n_rows, int(np.prod(values.shape[len(dims) :])))


def _no_data(variable: Any) -> list[Any]:
    marks = [variable.attrs[key] for key in NO_DATA if variable.attrs.get(key) is not None]
    return [mark for mark in marks if mark == mark]


def _names(variable: Any, dims: tuple[Any, ...], prefix: list[str]) -> list[str]:
    axes = [_band_names(variable[dim].values) for dim in variable.dims if dim not in dims]
    return ["/".join([*prefix, *own]) for own in itertools.product(*axes)]

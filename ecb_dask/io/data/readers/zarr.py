"""zarr stores: a matrix, alone or in a group. Groups of other kinds go on to their own readers."""

from dataclasses import replace
from typing import Any

import zarr

from ecb_dask.io.data.columns import ArrayColumn, Column
from ecb_dask.io.data.grid import spatial_dims
from ecb_dask.io.data.readers.dataset import Dataset, Request, named
from ecb_dask.io.data.readers.formats import read_with
from ecb_dask.io.data.zarr_arrays import stored_attributes, zarr_rows
from ecb_dask.io.locations import exists
from ecb_dask.io.stores import INGESTED, dimensions, zarr_store


def open_dataset(request: Request) -> Dataset:
    """Open a zarr matrix, or pass an AnnData, a cube or an ingested store on to its own reader."""
    node = zarr.open(zarr_store(request.path), mode="r")
    if isinstance(node, zarr.Array):
        parent, _, name = request.path.rpartition("/")
        if is_variable(node, parent):
            return read_with("xarray_cube", replace(request, path=parent, features=(name,)))
        request.check_unnamed()
        return Dataset(request.path, zarr_rows(node, request.is_whole))
    if node.attrs.get("encoding-type") == "anndata":
        return read_with("anndata", request)
    if node.attrs.get("format") == INGESTED:
        return read_with("ingested", request)
    arrays = dict(sorted(node.arrays()))
    if any(_is_layer(arrays[name]) for name in arrays.keys() & (request.features or arrays)):
        return read_with("xarray_cube", request)
    name = request.one_of([name for name, array in arrays.items() if array.ndim == 2], "X")
    rows, axes = zarr_rows(arrays[name], request.is_whole), dimensions(arrays[name])
    columns: dict[str, Column] = {
        key: ArrayColumn(key, array, stored_attributes(array).get("_FillValue"))
        for key, array in arrays.items()
        if array.shape == (rows.n_rows,)
    }
    ids = request.id_column(columns, axes[0] if axes else None)
    return Dataset(
        request.path, rows, ids=ids, columns=columns, features=(name,), groups=named(columns, "group")
    )


def is_variable(array: Any, parent: str) -> bool:
    """Tell whether the array is one of a cube's, in the group at `parent`."""
    return _is_layer(array) and any(exists(f"{parent}/{mark}") for mark in ("zarr.json", ".zgroup"))


def _is_layer(array: Any) -> bool:
    return spatial_dims(dimensions(array)) is not None

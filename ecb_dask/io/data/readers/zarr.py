"""zarr stores: a matrix, alone or in a group. Groups of other kinds go on to their own readers."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import zarr

from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import ArrayColumn, Column
from ecb_dask.io.data.readers.dataset import Dataset, Request, named
from ecb_dask.io.data.zarr_arrays import zarr_rows
from ecb_dask.io.locations import exists
from ecb_dask.io.stores import INGESTED, dimensions, zarr_store

SPATIAL = [("y", "x"), ("lat", "lon"), ("latitude", "longitude"), ("northing", "easting")]


def open_dataset(request: Request) -> Dataset:
    node = zarr.open(zarr_store(request.path), mode="r")
    if isinstance(node, zarr.Array):
        parent, _, name = request.path.rpartition("/")
        if _is_layer(node) and any(exists(f"{parent}/{mark}") for mark in ("zarr.json", ".zgroup")):
            return _pass_on("zarr_cube", replace(request, path=parent, features=(name,)))
        if request.id or (request.features and not request.like):
            raise InputError(
                f"{request.path} is one array, with no names in it; leave out --features and --id."
            )
        return Dataset(request.path, zarr_rows(node))
    if node.attrs.get("encoding-type") == "anndata":
        return _pass_on("anndata", request)
    if node.attrs.get("format") == INGESTED:
        return _pass_on("ingested", request)
    arrays = dict(sorted(node.arrays()))
    if any(_is_layer(arrays[name]) for name in arrays.keys() & (request.features or arrays)):
        return _pass_on("zarr_cube", request)
    name = request.one_of([name for name, array in arrays.items() if array.ndim == 2], "X")
    rows, axes = zarr_rows(arrays[name]), dimensions(arrays[name])
    columns: dict[str, Column] = {
        own: ArrayColumn(own, array, array.attrs.get("_FillValue"))
        for own, array in arrays.items()
        if array.shape == (rows.n_rows,)
    }
    ids = request.id_column(columns, axes[0] if axes else None)
    return Dataset(
        request.path, rows, ids=ids, columns=columns, features=(name,), groups=named(columns, "group")
    )


def spatial_dims(dims: tuple[Any, ...]) -> tuple[str, str] | None:
    """Those that lines and pixels run along: known by their names, or else a cube's last two."""
    names = {str(dim).lower(): dim for dim in dims}
    known = [(names[y], names[x]) for y, x in SPATIAL if y in names and x in names]
    return known[0] if known else (dims[-2], dims[-1]) if len(dims) > 2 else None


def _is_layer(array: Any) -> bool:
    return spatial_dims(dimensions(array)) is not None


def _pass_on(reader: str, request: Request) -> Dataset:
    dataset: Dataset = import_module(f"{__package__}.{reader}").open_dataset(request)
    return dataset

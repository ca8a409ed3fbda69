"""Reads one value of `--labels`: an array as long as the data, a column of it, a table or a layer."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import zarr

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.data.columns import ArrayColumn, Column
from ecb_dask.io.data.grid import Grid
from ecb_dask.io.data.readers.cube import Layer, LayerColumn
from ecb_dask.io.data.readers.dataset import Dataset, named
from ecb_dask.io.data.readers.formats import TABLES, ZARR_MARKS, is_raster, reader_for
from ecb_dask.io.data.readers.npy import NpyFile
from ecb_dask.io.data.readers.zarr import is_variable
from ecb_dask.io.data.zarr_arrays import stored_attributes
from ecb_dask.io.labels.classes import check_chunks, is_labelled
from ecb_dask.io.labels.tables import LabelTable, id_text, label_values, read_table
from ecb_dask.io.labels.vectors import LAYERS, read_places
from ecb_dask.io.locations import exists, locate, reading
from ecb_dask.io.stores import dimensions, zarr_store
from ecb_dask.io.values import as_text, some
from ecb_dask.kernels.arrays import Array


class LabelSource(NamedTuple):
    """What one value of `--labels` says about the rows of the data as it is now."""

    rows: Array
    values: Array  # objects, with None where a marker takes a label back
    groups: Array | None
    numbered: bool  # whether it names rows by their position, so that it is wrong once they move
    dtype: str | None = None  # of a column or array whose type is to be kept
    label_column: str | None = None  # of a table


def read_source(
    spec: str, dataset: Dataset, markers: Any, encoding: str | None, executor: Executor, column: str | None
) -> LabelSource:
    """Read the labels that `spec` names, in any form. `column` names the labels in a table."""
    if (found := label_column(spec, dataset)) is not None:
        return _read_column(found, dataset, markers, executor)
    rows, table = table_rows(spec, dataset, markers, encoding, executor, column)
    return LabelSource(rows, table.values, table.groups, not table.by_id, None, table.label_column)


def table_rows(
    spec: str, dataset: Dataset, markers: Any, encoding: str | None, executor: Executor, column: str | None
) -> tuple[Array, LabelTable]:
    """Read a label table or layer, and return the data's row for each of its entries, and the table."""
    path, rows = locate(spec), dataset.rows
    table = read_places(path, dataset.grid, markers, encoding, column)
    table = table or read_table(
        path, rows.n_rows, dataset.id, markers, encoding, column, rows.grid, dataset.shards
    )
    if not table.by_id and dataset.id and dataset.id.casefold() == "row":
        table = replace(table, by_id=True, keys=table.keys.astype(str).astype(object))
    if not table.by_id and (doubt := _doubt_about_rows(table.keys, dataset, executor)):
        raise InputError(f"The rows of {path} are in doubt, as {dataset.path} has {doubt}.")
    return find_ids(table, dataset, executor) if table.by_id else table.keys, table


def _doubt_about_rows(rows: Array, dataset: Dataset, executor: Executor) -> str | None:
    """Say why a row's number may not be its position in the data, and the remedy; or return None."""
    if len(rows) and (column := named(dataset.columns, "row")):
        found = list(map(id_text, column.take(rows, executor)))
        if len(set(found)) == len(found) and found != list(map(str, rows)):
            return "a column `row` with other numbers; if they are meant, give --id row, or else rename it"
    return "lines of bare separators; delete them, or label by id" if dataset.has_gaps else None


def label_column(spec: str, dataset: Dataset) -> Column | None:
    """Open labels that are as long as the data, by their column's name or their path.

    Return None if `spec` is a table or a layer.
    """
    path = locate(spec)
    for name in (spec, path.removeprefix(f"{dataset.path}/")):
        if name in dataset.columns:
            return dataset.columns[name]
    with reading(path):
        if not exists(path):
            if spec == "label" and (column := named(dataset.columns, spec)):
                return column
            names = dataset.column_names
            inside = f", nor in the data, which has {some(names, 12)}" if names else ""
            raise InputError(f"There are no labels at {path}{inside}; check the name.")
        is_table = reader_for(path) in TABLES or path.lower().endswith(LAYERS)
        return None if is_table else _open_column(path, dataset)


def _open_column(path: str, dataset: Dataset) -> Column:
    grid, n_rows = dataset.grid, dataset.rows.n_rows
    array: Any
    if reader_for(path) == "npy":
        array = NpyFile(path)
    elif any(exists(f"{path}/{mark}") for mark in ZARR_MARKS):
        array = zarr.open(zarr_store(path), mode="r")
        if isinstance(array, zarr.Group):
            fitting = [
                name
                for name, member in array.arrays()
                if member.size == n_rows and (name,) != dimensions(member)
            ]
            if len(fitting) != 1:
                raise InputError(
                    f"{path} is a group; give the path of one array in it, with {n_rows:,} labels."
                )
            return _open_column(f"{path}/{fitting[0]}", dataset)
        parent, _, name = path.rpartition("/")
        if is_variable(array, parent):
            from ecb_dask.io.data.readers.xarray_cube import cube_layers

            return _raster(cube_layers(parent)[name], grid)
    elif reader_for(path) == "raster" or is_raster(path):
        from ecb_dask.io.data.readers.raster import Raster

        return _raster(Raster(path), grid)
    else:
        raise InputError(
            f"{path} is in no format for labels; "
            "save it as .csv, .xlsx, .parquet, .jsonl, .npy, .tif, .gpkg, .shp or .geojson."
        )
    if array.shape not in [(n_rows,), (n_rows, 1), *([grid.shape, (1, *grid.shape)] if grid else [])]:
        size = f"{grid.shape} pixels" if grid else f"{n_rows:,} rows"
        raise InputError(
            f"{path} has the shape {array.shape}, but the data has {size}; "
            "give one label a row, with -1 where there is none."
        )
    return ArrayColumn(
        path, array, stored_attributes(array).get("_FillValue") if isinstance(array, zarr.Array) else None
    )


def _raster(layer: Layer, grid: Grid | None) -> Column:
    if grid is None or len(layer.bands) != 1:
        raise InputError(f"{layer.name} is a raster; as labels it needs one band, and a cube as the data.")
    return LayerColumn(layer, grid)


def _read_column(column: Column, dataset: Dataset, markers: Any, executor: Executor) -> LabelSource:
    if isinstance(column, ArrayColumn | LayerColumn) and column.empty is None:
        check_chunks(column.array, markers)
    # Counted first, so that a marker that was not named cannot bring every row to the driver.
    if column.n_rows > limits.LABELS.most:
        limits.LABELS.check(sum(column.scan("labels", executor, _count, markers)), column.name)
    parts = column.scan("labels", executor, _labelled, markers)
    rows, values = map(np.concatenate, zip(*[part for part in parts if len(part[0])] or parts, strict=True))
    if not column.typed and values.dtype == object:
        values = label_values(values, markers)
    groups, is_inside = None, column in dataset.columns.values()
    if is_inside and dataset.groups not in (None, column):
        cells = cast(Column, dataset.groups).take(rows, executor)
        groups = np.where(
            is_labelled(cells, None), np.array(list(map(as_text, cells)), object), np.array(None)
        )
    dtype = str(column.dtype()) if column.typed else None
    return LabelSource(rows, values.astype(object), groups, not is_inside, dtype)


def _count(values: Array, _: int, markers: Any) -> int:
    return int(is_labelled(values, markers).sum())


def _labelled(values: Array, first_row: int, markers: Any) -> tuple[Array, Array]:
    chosen = np.flatnonzero(is_labelled(values, markers))
    return first_row + chosen, np.ma.getdata(values)[chosen]


def find_ids(table: LabelTable, dataset: Dataset, executor: Executor) -> Array:
    """Return the row of each of the table's ids. The data's ids are read in batches, and never held."""
    assert dataset.ids is not None
    rows, entries = match_ids(dataset.ids, table.keys, executor)
    counts = np.bincount(entries, minlength=len(table.keys))
    if (counts == 0).all() and len(counts) and table.keys[0] in (dataset.rows.feature_names or ()):
        raise InputError(f"The id {table.keys[0]!r} is a column of {dataset.path}, not a row; transpose it.")
    if (counts == 0).any():
        raise table.unknown_id(int(counts.argmin()))
    if (counts > 1).any():
        entry = int((counts > 1).argmax())
        first, second = rows[entries == entry][:2]
        raise InputError(
            f"On line {table.lines[entry]} of {table.location}, the id {table.keys[entry]!r} is on rows "
            f"{first} and {second} of the data; name unique ones with --id, or label by row."
        )
    return rows[np.argsort(entries)]


def match_ids(ids: Column, wanted: Any, executor: Executor) -> tuple[Array, Array]:
    """Return the rows whose id is among the distinct `wanted` texts, and the place of each one's text."""
    found = ids.scan("ids", executor, _matches, pd.Index(wanted, dtype=object))
    rows, entries = map(np.concatenate, zip(*found, strict=True))
    return rows, entries


def _matches(ids: Array, first_row: int, wanted: pd.Index) -> tuple[Array, Array]:
    values = np.ma.getdata(ids)
    texts = values.astype(str) if values.dtype.kind in "iu" else [id_text(value) for value in values]
    entries = wanted.get_indexer(pd.Index(texts, dtype=object))
    chosen = np.flatnonzero((entries >= 0) & ~np.ma.getmaskarray(ids))
    return first_row + chosen, entries[chosen]

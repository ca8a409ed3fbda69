"""Whatever holds weak labels, as tables that are read in parts."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import zarr
from pandas.api.extensions import ExtensionArray

from ecb_dask.blocks import Lazy, Rows, share, task
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import BATCH_ROWS, Column, even_bounds, merge_bounds
from ecb_dask.io.data.in_python import row_values
from ecb_dask.io.data.zarr_arrays import anchored
from ecb_dask.io.values import is_instance
from ecb_dask.kernels.arrays import Array, dense


class Table(NamedTuple):
    """Either each column is a source of labels, or the columns are one source's probabilities."""

    name: str | None
    columns: list[Any] | None  # their names, if they have any
    parts: list[Lazy]  # consecutive rows, each part as a list of columns


def open_tables(weak: Any, rows: Rows, X: Any = None) -> list[Table]:
    """`weak` is one table, or a dict or a list of them. `X` is the cube that any raster must match."""
    if isinstance(weak, Mapping):
        return [_table(table, str(name), rows, X) for name, table in weak.items()]
    if isinstance(weak, list | tuple) and len(weak) != rows.n_rows and all(map(_is_long, weak)):
        return [
            _table(table, getattr(table, "name", None) if _is_named(table) else None, rows, X)
            for table in weak
        ]
    return [_table(weak, weak.name if _is_named(weak) else None, rows, X)]


def _is_long(value: Any) -> bool:
    return isinstance(value, list | tuple | Column | Rows) or getattr(value, "ndim", 0) > 0


def _is_named(value: Any) -> bool:
    has_name = isinstance(value, pd.Series | Column) or is_instance(value, "dask.dataframe", "Series")
    return (has_name or is_instance(value, "xarray", "DataArray")) and isinstance(value.name, str)


def _table(values: Any, name: str | None, rows: Rows, X: Any) -> Table:
    if isinstance(values, Column):
        return Table(name, None, _column_parts([values]))
    if isinstance(values, Mapping) and all(isinstance(column, Column) for column in values.values()):
        return Table(name, list(values), _column_parts(list(values.values())))
    if isinstance(values, Rows):
        names = None if values.feature_names is None else list(values.feature_names)
        return Table(name, names, [task("weak-labels", _columns, part) for part in values.as_blocks()])
    if is_instance(values, "pyarrow", "Table") or is_instance(values, "polars", "DataFrame"):
        values = values.to_pandas()
    columns = list(values.columns) if hasattr(values, "columns") else None
    if is_instance(values, "dask.dataframe", "DataFrame") or is_instance(values, "dask.dataframe", "Series"):
        parts = values.to_delayed()
    else:
        if not isinstance(values, pd.DataFrame | pd.Series | ExtensionArray):
            values, columns = _as_array(values, rows, X)
        if is_instance(values, "dask.array", "Array"):
            parts = list((values.rechunk({1: -1}) if values.ndim == 2 else values).to_delayed().ravel())
        else:
            # Copies, since the votes are read again later, and their owner may correct them meanwhile.
            spans = pairwise(even_bounds(len(values), 4 * BATCH_ROWS).tolist())
            parts = [getattr(values, "iloc", values)[start:stop].copy() for start, stop in spans]
    numbered = columns is None or columns == list(range(len(columns)))
    return Table(name, None if numbered else columns, [task("weak-labels", _columns, part) for part in parts])


def _as_array(values: Any, rows: Rows, X: Any) -> tuple[Any, list[Any] | None]:
    """A NumPy or Dask vector or matrix in the order of the rows, and any names of its columns."""
    names = None
    if is_instance(values, "xarray", "DataArray"):
        if rows.grid is not None and values.ndim == 3:
            dim = next((axis for axis in values.dims if axis not in X.dims), values.dims[0])
            layers = [
                _with_nan(row_values(values.isel({dim: i}), X, "weak")) for i in range(values.sizes[dim])
            ]
            is_text = values[dim].dtype.kind in "OUT"
            return np.stack(layers, axis=1), values[dim].values.tolist() if is_text else None
        if values.ndim == 2 and (rows.grid is None or values.shape[0] == rows.n_rows != values.size):
            names, values = values[values.dims[1]].values.tolist(), values.data
        else:
            values = values.data if values.ndim < 2 else row_values(values, X, "weak")
    if isinstance(values, zarr.Array):
        from dask.array import from_zarr  # slow to import

        values = from_zarr(anchored(values))
    if not is_instance(values, "dask.array", "Array"):
        values = np.array(values, object) if isinstance(values, list | tuple) else np.asanyarray(values)
    if rows.grid is not None and values.shape[:2] == rows.grid:
        values = values.reshape(rows.n_rows, -1)
    elif rows.grid is not None and values.shape[1:] == rows.grid:
        values = values.reshape(-1, rows.n_rows).T
    if values.ndim not in (1, 2) or 0 in values.shape:
        raise InputError(
            f"weak has the shape {values.shape}; give an array or a table with a row for each row of X, "
            "and a column for each source."
        )
    return values, names


def _with_nan(layer: Any) -> Any:
    if is_instance(layer, "dask.array", "Array"):
        return layer.map_blocks(_with_nan, dtype=np.float64, meta=np.empty(0))
    return np.ma.filled(layer.astype(np.float64), np.nan)


def _column_parts(columns: list[Column]) -> list[Lazy]:
    shared, bounds = share(columns, "source"), merge_bounds(columns[0].bounds(), BATCH_ROWS)
    return [task("weak-labels", _read, shared, *span) for span in pairwise(bounds.tolist())]


def _read(columns: list[Column], start: int, stop: int) -> list[Array]:
    return [column.read(start, stop) for column in columns]


def _columns(part: Any) -> list[Any]:
    if isinstance(part, pd.DataFrame):
        return [column for _, column in part.items()]
    return [part] if part.ndim == 1 else list(dense(part).T)

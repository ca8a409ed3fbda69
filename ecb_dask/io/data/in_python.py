"""Turns whatever holds a matrix in Python into `Rows`. Nothing is read or copied that need not be."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr
from dask.base import compute
from sklearn.utils import check_array

from ecb_dask.blocks import Executor, Rows, share, task
from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.data.encoding import (
    Encoding,
    is_sparse,
    learn_encoding,
    match_columns,
    merge_surveys,
    survey,
)
from ecb_dask.io.data.features import RESERVED, check_text, without_counters
from ecb_dask.io.data.genes import gene_names
from ecb_dask.io.data.zarr_arrays import zarr_rows
from ecb_dask.io.locations import require
from ecb_dask.io.values import is_instance, some, warn
from ecb_dask.kernels.arrays import Matrix


def as_rows(X: Any, like: Encoding | None = None) -> Rows:
    """Return X as `Rows`. `like` is a fitted model's encoding, which picks and encodes a table's columns."""
    return encoded_rows(X, like)[0]


def encoded_rows(X: Any, like: Encoding | None = None) -> tuple[Rows, Encoding | None]:
    """Return X as `Rows`, and the encoding of its columns if these have names."""
    if is_instance(X, "pyarrow", "Table") or is_instance(X, "polars", "DataFrame"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame) or is_instance(X, "dask.dataframe", "DataFrame"):
        rows, encoding = _table_rows(X, like)
    elif _is_xarray(X):
        from ecb_dask.io.data.variables import as_matrix

        matrix, names, grid = as_matrix(X, like)
        rows, encoding = _named_rows(matrix, names, like)
        rows = replace(rows, grid=grid)
    elif is_instance(X, "anndata", "AnnData"):
        genes = gene_names(list(X.var_names), (X.var[name].to_numpy() for name in X.var.columns), like)
        rows, encoding = _named_rows(cell_matrix(X), genes, like)
        rows = replace(rows, in_memory=rows.in_memory or X.isbacked)  # so that its results are NumPy's
    else:
        rows, encoding = _array_rows(X), None
    limits.check_shape(rows.n_rows, rows.n_features, "X")
    return (rows if encoding is None else replace(rows, kinds=encoding.kinds)), encoding


def row_values(values: Any, X: Any, name: str) -> Any:
    """Return labels or groups in the order of X's rows. Beside an image, they may be a raster."""
    if values is None or not _is_xarray(X):
        return values
    from ecb_dask.io.data.variables import per_row

    return per_row(values, X, name)


def cell_matrix(cells: Any) -> Any:
    """Return an AnnData's X. A backed one stays on disk, and its file may have been closed."""
    if not cells.isbacked or cells.is_view:
        return (cells.to_memory() if cells.isbacked else cells).X
    with require("h5py").File(cells.filename) as root:
        return require("anndata").experimental.read_elem_lazy(root["X"]) if "X" in root else None


def _is_xarray(X: Any) -> bool:
    return is_instance(X, "xarray", "DataArray") or is_instance(X, "xarray", "Dataset")


def _named_rows(matrix: Any, names: list[str] | None, like: Encoding | None) -> tuple[Rows, Encoding | None]:
    if names is None:
        return _array_rows(matrix), None
    encoding, places = match_columns(names, like)
    rows = _array_rows(matrix if places is None else matrix[:, places])
    return replace(rows, feature_names=encoding.feature_names), encoding


def _array_rows(X: Any) -> Rows:
    if isinstance(X, Rows):
        return X
    if isinstance(X, zarr.Array):
        return zarr_rows(X)
    if isinstance(X, str | os.PathLike | zarr.Group):
        raise InputError("X is a path or a group; give the array itself, as from zarr.open_array(path).")
    if not is_instance(X, "dask.array", "Array"):
        return Rows.from_matrix(_checked(X))
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise InputError(f"X is {X.ndim}-dimensional {X.dtype}; give numbers, in rows and columns.")
    if is_instance(X._meta, "sparse", "SparseArray"):
        X = X.map_blocks(_to_scipy, meta=sp.csr_array((0, 0), dtype=X.dtype))
    return Rows.from_dask(X)


def _checked(X: Any) -> Matrix:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, "f4")), np.nan) if np.ma.is_masked(X) else X.data
    elif is_instance(X, "sparse", "SparseArray"):
        X = _to_scipy(X)
    elif isinstance(X, np.matrix):
        X = np.asarray(X)
    try:
        return check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    except ValueError as error:
        lines = str(error).splitlines()  # those in between print the data
        raise InputError(lines[0] if len(lines) == 1 else f"{lines[0].rstrip(':')}. {lines[-1]}") from None


def _to_scipy(X: Any) -> Matrix:
    return sp.csr_array(X.asformat("coo").tocsr())


def _table_rows(table: Any, like: Encoding | None) -> tuple[Rows, Encoding | None]:
    if len(table.columns) == 0:
        raise InputError("X has no columns; it needs at least one feature.")
    # As in scikit-learn, columns that are only numbered are taken by position.
    numbered = not any(isinstance(name, str) for name in table.columns)
    if like is not None:
        like.locate(table.columns)
    elif not numbered and table.columns.is_unique:
        table = _feature_columns(table)
    if isinstance(table, pd.DataFrame):
        encoding = like or learn_encoding([table])
        rows = Rows.from_matrix(encoding.apply(table), feature_names=encoding.feature_names)
    else:
        rows, encoding = _partition_rows(table, like)
    typed = {str(name) for name, dtype in table.dtypes.items() if dtype == "category"}
    for column in () if like else encoding.columns:
        insist = None if column.name in typed else 'give it the dtype "category"'
        check_text(column, rows.n_rows, "drop the column", insist)
    return rows, None if numbered and list(encoding.feature_names) == encoding.names else encoding


def _feature_columns(table: Any) -> Any:
    """Return a table without its ids, labels and row numbers, as the command reads one."""
    left_out = [name for name in table.columns if str(name).casefold() in RESERVED]
    if unexpected := [name for name in left_out if name.casefold() != "id"]:
        warn(f"{some(unexpected)} is not used as a feature; rename it if it is one.")
    if not (names := [name for name in table.columns if name not in left_out]):
        raise InputError("X has no column besides ids and labels; it needs at least one feature.")
    parts = [table] if isinstance(table, pd.DataFrame) else list(table.partitions)
    names = without_counters(names, lambda wanted: (compute(part[wanted])[0] for part in parts))
    return table if len(names) == len(table.columns) else table[names]


def _partition_rows(table: Any, like: Encoding | None) -> tuple[Rows, Encoding]:
    """Read a Dask DataFrame. One pass finds its partitions' lengths, and any categories not yet known."""
    parts = table.to_delayed()
    wanted = [task("count", len, part) for part in parts]
    wanted += [] if like else [task("survey", survey, part) for part in parts]
    found = Executor.choose(in_memory=False).compute(wanted)
    encoding = like or merge_surveys(found[len(parts) :])
    shared, names = share(encoding, "encoding"), encoding.feature_names
    chunks = [task("read", Encoding.apply, shared, part) for part in parts]
    bounds = np.cumsum([0, *found[: len(parts)]])
    sparse = is_sparse(table._meta)
    return Rows.from_chunks(chunks, bounds, len(names), sparse=sparse, feature_names=names), encoding

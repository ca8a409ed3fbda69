"""Reads the zarr groups that `ecb ingest` writes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr

from ecb_dask.blocks import Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import ArrayColumn, Column, even_bounds, overlaps
from ecb_dask.io.data.encoding import ColumnEncoding, Encoding
from ecb_dask.io.data.grid import Grid
from ecb_dask.io.data.readers.cube import fitted_bands
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.svmlight import FIRST_INDEX
from ecb_dask.io.data.readers.table import Table, TableColumn, TableStream, feature_columns
from ecb_dask.io.data.zarr_arrays import ZarrSource, zarr_rows
from ecb_dask.io.locations import reading, require
from ecb_dask.io.stores import zarr_store
from ecb_dask.kernels.arrays import Array, Matrix, stack_rows
from ecb_dask.models.stored import pack, unpack

FORMAT_VERSION = 1
CSR_PARTS = ("data", "indices", "indptr")
_open = partial(zarr.open_array, mode="r", zarr_format=3)


class SparseBlocks(Source):
    """Reads a CSR matrix for each block. Feature j is the stored column `places[j]`, or zero for -1."""

    sparse = True
    bounds: Array

    def __init__(self, path: str, bounds: Array, width: int, places: Array | None) -> None:
        self.path, self.bounds, self.width, self.places = path, bounds, width, places
        self.n_rows, self.n_features = int(bounds[-1]), width if places is None else len(places)

    def read(self, start: int, stop: int) -> Matrix:
        parts = []
        for i, low, high in overlaps(self.bounds, start, stop):
            with reading(stem := f"{self.path}/{self.bounds[i]}"):
                arrays = [_open(zarr_store(f"{stem}-{name}")) for name in CSR_PARTS]
                if any(array.nchunks_initialized < array.nchunks for array in arrays):
                    raise InputError(f"{stem} has lost a chunk; remove the store, and ingest again.")
                shape = (self.bounds[i + 1] - self.bounds[i], self.width + 1)
                parts.append(sp.csr_array(tuple(map(np.asarray, arrays)), shape=shape)[low:high])
        return stack_rows(parts)[:, slice(self.width) if self.places is None else self.places]


class DecodedTable(Table):
    """Recovers the columns that `X` was made from, for when other columns or categories are wanted."""

    def __init__(self, X: Any, encoding: Encoding, bounds: Array, typed: bool) -> None:
        self.X, self.names, self.bounds, self.typed = X, encoding.names, bounds, typed
        self.paths = [str(X.store_path)] * len(bounds)
        self.columns = dict(zip(self.names, encoding.columns, strict=True))
        cuts = np.cumsum([0, *(len(column.feature_names) for column in encoding.columns)])
        self.spans = {name: slice(cuts[i], cuts[i + 1]) for i, name in enumerate(self.names)}

    def stretch(self, i: int, names: Sequence[str], exact: bool) -> Iterator[pd.DataFrame]:
        block = self.X[self.bounds[i] : self.bounds[i + 1]]
        frame = pd.DataFrame({name: self._decode(name, block[:, self.spans[name]]) for name in names})
        yield frame.convert_dtypes() if exact else frame

    def column_encoding(self, name: str) -> ColumnEncoding:
        return self.columns[name]

    def _decode(self, name: str, features: Array) -> Any:
        column = self.columns[name]
        if column.categories is None:
            return features[:, 0] if column.length is None else list(features)
        codes = np.where(np.isnan(features[:, 0]), -1, features.argmax(axis=1))
        return pd.Categorical.from_codes(codes, column.categories)


def open_dataset(request: Request) -> Dataset:
    """Open an ingested store, or refuse one that is unfinished or has lost chunks."""
    path, like = request.path, request.like
    group: Any = zarr.open_group(zarr_store(path), mode="r")
    facts = dict(group.attrs)
    if facts["format_version"] != FORMAT_VERSION:
        raise InputError(f"{path} has format version {facts['format_version']}; upgrade ecb-dask to read it.")
    if not facts["complete"]:
        raise InputError(f"{path} is not complete; run its `ecb ingest` command again.")
    X, stored, (n_rows, width) = group["X"], unpack(facts["encoding"], {}), facts["shape"]
    bounds = even_bounds(n_rows, facts["block_rows"])
    written = facts.get("chunks", {} if isinstance(X, zarr.Group) else {"X": len(bounds) - 1})
    if lost := Counter(written) - Counter(count_chunks(path, request.files)):
        raise InputError(f"{path} has lost {lost.total():,} of its chunks; remove it, and ingest again.")
    columns: dict[str, Column] = {}
    for i, name in enumerate(facts["columns"]):
        array = group[f"columns/{i}"]
        columns[name] = ArrayColumn(name, array, array.fill_value)
        columns[name].typed = facts["typed"]

    encoding = like or stored
    if isinstance(X, zarr.Group):
        places = None if like is None or stored is None else _places(stored, like)
        source = SparseBlocks(f"{path}/X", bounds, width, places)
        rows = request.rows(source, encoding=None if stored is None else encoding)
    elif stored is None:
        rows, encoding = zarr_rows(X, is_whole=True), None
    else:
        table = DecodedTable(X, stored, bounds, facts["typed"])
        columns = {name: TableColumn(table, name) for name in table.names} | columns
        encoding = like or table.learn_encoding(feature_columns(table, request))
        as_stored = encoding
        if like and facts["grid"]:
            bands = request.features or table.names
            as_stored = Encoding.numeric(
                fitted_bands(path, bands, like, request.features, request.like_features)
            )
        as_stored.locate(table.names)
        same = pack(as_stored)[0] == facts["encoding"]
        rows = request.rows(
            ZarrSource(X, True) if same else TableStream(table, as_stored), encoding=as_stored
        )
    if request.features and like is None and (stored is None or rows.sparse):
        raise InputError(f"The features of {path} were chosen when it was ingested; leave out --features.")
    ids = request.id_column(columns) if request.id else columns.get(facts["id"])
    dataset = Dataset(path, rows, encoding, ids, columns, groups=columns.get(facts["groups"]))
    if facts["grid"] is None:
        return dataset
    coords = require("xarray").load_dataset(zarr_store(f"{path}/grid"), engine="zarr", consolidated=False)
    dims, shape = facts["grid"]["dims"], facts["grid"]["shape"]
    return replace(dataset, grid=Grid((dims[0], dims[1]), (shape[0], shape[1]), coords.drop_encoding()))


def count_chunks(path: str, files: Iterable[str]) -> dict[str, int]:
    """Count the store's chunk files in each of its top folders."""
    names = (name.removeprefix(f"{path}/") for name in files)
    return dict(Counter(name.partition("/")[0] for name in names if "/c/" in name))


def _places(stored: Encoding, like: Encoding) -> Array:
    """Find a model's features in a stored sparse matrix: by name, or for svmlight by index."""
    have, want = stored.columns[0], like.columns[0]
    if have.name not in FIRST_INDEX or want.name not in FIRST_INDEX:
        return like.locate(stored.names)
    places = np.arange(want.length or 0) + FIRST_INDEX[want.name] - FIRST_INDEX[have.name]
    return np.where(places < (have.length or 0), places, -1)

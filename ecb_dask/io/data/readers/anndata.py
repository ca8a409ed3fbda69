"""AnnData, as `.h5ad` or zarr. Features are `X`, or another matrix; ids and labels are in `obs`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import zarr

from ecb_dask.blocks import Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import BATCH_ROWS, Column, even_bounds, merge_bounds, window
from ecb_dask.io.data.encoding import Encoding, match_columns
from ecb_dask.io.data.genes import gene_names
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.streams import BATCH_VALUES, Stream, blocks_of_cells
from ecb_dask.io.data.zarr_arrays import checked_listing, without_absent
from ecb_dask.io.locations import is_url, open_file, reading, require
from ecb_dask.io.stores import zarr_store
from ecb_dask.io.values import some
from ecb_dask.kernels.arrays import Array, Matrix

anndata, h5py = require("anndata"), require("h5py")


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """Yield the root group of an `.h5ad` file or a zarr store."""
    with reading(path), ExitStack() as stack:
        if not path.lower().endswith((".h5ad", ".h5")):
            yield zarr.open_group(zarr_store(path), mode="r")
        else:
            remote = is_url(path) and open_file(path, block_size=2**20, cache_type="blockcache")
            yield stack.enter_context(h5py.File(stack.enter_context(remote) if remote else path, "r"))


class AnnMatrix(Source):
    """Reads a dense or CSR matrix, or a data frame of numbers. `places` are the columns to take."""

    def __init__(
        self, path: str, name: str, shape: tuple[int, int], places: Array | None, is_whole: bool
    ) -> None:
        self.path, self.name, self.places, self.is_whole = path, name, places, is_whole
        self.n_rows, self.n_features = shape[0], shape[1] if places is None else len(places)
        with opened(path) as root:
            self.kind, chunks = _kind(root[name]), getattr(root[name], "chunks", None)
        self.sparse = self.kind.endswith("_matrix")
        if chunks:
            self.bounds = even_bounds(self.n_rows, chunks[0])

    def read(self, start: int, stop: int) -> Matrix:
        with opened(self.path) as root:
            element = root[self.name]
            if self.sparse:
                block = checked(anndata.io.sparse_dataset(element, should_cache_indptr=False)[start:stop])
            elif self.kind == "dataframe":
                block = np.column_stack([element[name][start:stop] for name in _column_names(element)])
            else:
                block = element[start:stop]
                if isinstance(element, zarr.Array) and not self.is_whole:
                    block = without_absent(block, element, start)
        return block if self.places is None else block[:, self.places]


class AnnByColumn(AnnMatrix, Stream):
    """Reads a CSC matrix, which is turned into rows through a temporary file, a few columns at a time."""

    def __init__(
        self, path: str, name: str, shape: tuple[int, int], places: Array | None, is_whole: bool
    ) -> None:
        super().__init__(path, name, shape, places, is_whole)
        with opened(path) as root:
            starts = root[name]["indptr"][:]
        self.bounds, self.row_bytes = np.array([0, self.n_rows]), 12 * int(starts[-1]) / max(self.n_rows, 1)
        cuts = np.searchsorted(starts, merge_bounds(starts, 2 * BATCH_VALUES)[:-1])
        self.slabs = list(pairwise([0, *cuts[1:].tolist(), shape[1]]))

    read = Stream.read

    def batches(self, start: int, stop: int) -> Iterator[Matrix]:
        blocks = blocks_of_cells(self._slabs(), (self.n_rows, self.slabs[-1][1]))
        return window(
            (block if self.places is None else block[:, self.places] for block in blocks), start, stop
        )

    def _slabs(self) -> Iterator[Matrix]:
        with opened(self.path) as root:
            matrix = anndata.io.sparse_dataset(root[self.name])
            for left, right in self.slabs:
                slab = checked(matrix[:, left:right]).tocoo()
                yield sp.coo_array((slab.data, (slab.row, slab.col + left)), shape=matrix.shape)


class ObsColumn(Column):
    def __init__(self, path: str, name: str, key: str, n_rows: int) -> None:
        self.path, self.name, self.key, self.n_rows = path, name, key, n_rows

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        with opened(self.path) as root:
            for first in range(start, stop, BATCH_ROWS):
                yield _values(self.path, root[self.key], slice(first, min(first + BATCH_ROWS, stop)))


def open_dataset(request: Request) -> Dataset:
    """Open one of an AnnData's matrices as the features, and its `obs` as the columns."""
    path = request.path if len(request.files) > 1 else next(iter(request.files))
    with opened(path) as root:
        if _kind(root) != "anndata":
            raise InputError(f"{path} is from anndata before 0.8; read it with anndata and write it again.")
        if "_index" not in root["obs"].attrs:
            raise InputError(f"{path} has dataframe encoding 0.3 or later; write it with encoding 0.2.")
        present = [name for name in ("X", "raw/X") if _has_matrix(root, name)]
        present += [
            f"{group}/{name}" for group in ("obsm", "layers") if group in root for name in root[group]
        ]
        name = request.one_of(present, "X")
        element, obs = root[name], root["obs"]
        index = obs[obs.attrs["_index"]]
        n_rows = (index if hasattr(index, "shape") else index[min({"codes", "values"} & set(index))]).shape[0]
        if isinstance(element, zarr.Array):
            checked_listing(element)
        for part in ("data", "indices") if _kind(element).endswith("_matrix") else ():
            _whole(element[part])
        names = _feature_names(path, root, name, request.like)
        shape = (n_rows, len(names)) if names else getattr(element, "shape", element.attrs.get("shape", ()))
        if len(shape) != 2:
            raise InputError(f"{name} of {path} is not a matrix; choose another with --features.")
        reader = AnnByColumn if _kind(element) == "csc_matrix" else AnnMatrix
        keys = {key: key for key in _column_names(obs)}
        index_name = "obs_names" if obs.attrs["_index"] == "_index" else obs.attrs["_index"]
        keys[index_name] = obs.attrs["_index"]
    columns: dict[str, Column] = {
        column: ObsColumn(path, column, f"obs/{key}", n_rows) for column, key in keys.items()
    }
    columns |= {f"obs/{obs_name}": column for obs_name, column in columns.items()}
    encoding, places = match_columns(names, request.like) if names else (None, None)
    source = reader(path, name, (n_rows, int(shape[1])), places, request.is_whole)
    rows = request.rows(source, name, encoding=encoding)
    # Results go back into `obs` by its index, so a column that happens to be named id is not preferred.
    ids = request.id_column(columns) if request.id else columns[index_name]
    return Dataset(path, rows, encoding, ids, columns, features=(name,), cell_matrices=tuple(present))


def _kind(element: Any) -> str:
    return str(element.attrs.get("encoding-type", "array"))


def _whole(array: Any) -> Any:
    """Refuse a zarr array that lacks chunks. Call it only for one in which no chunk can be all zeros."""
    if isinstance(array, zarr.Array) and array.size > 1 and array.nchunks_initialized < array.nchunks:
        raise ValueError(f"chunks of {array.path} are missing")
    return array


def checked(block: Any) -> Matrix:
    """Return a sparse block as CSR, once its indices are known to be valid."""
    block.check_format()  # a damaged index would crash the process
    return sp.csr_array(block)


def _has_matrix(root: Any, name: str) -> bool:
    parent = name.partition("/")[0]
    return parent in root and _kind(root[parent]) != "null" and name in root


def _column_names(frame: Any) -> list[str]:
    return [str(name) for name in frame.attrs["column-order"]]


def _feature_names(path: str, root: Any, name: str, like: Encoding | None) -> list[str]:
    """Return the names of a matrix's columns. Those of an embedding have none."""
    if _kind(root[name]) == "dataframe":
        names = _column_names(root[name])
        if odd := [column for column in names if _kind(root[name][column]) != "array"]:
            raise InputError(
                f"{some(odd)} of {name} is not plain numbers; drop it, or use pandas.get_dummies."
            )
        return names
    if name.startswith("obsm/"):
        return []
    var = root["raw/var" if name == "raw/X" else "var"]
    index = [str(gene) for gene in _values(path, var[var.attrs["_index"]])]
    return gene_names(index, (_values(path, var[column]) for column in _column_names(var)), like)


def _values(path: str, column: Any, rows: slice = slice(None)) -> Array:
    """Read some rows of a data frame's column, which anndata would only read whole."""
    if _kind(column) == "categorical":
        codes, categories = column["codes"][rows], _values(path, _whole(column["categories"]))
        return np.ma.array(categories[codes] if len(categories) else codes, mask=codes < 0)
    if _kind(column).startswith("nullable"):
        return np.ma.array(_values(path, column["values"], rows), mask=column["mask"][rows])
    if isinstance(column, h5py.Dataset) and h5py.check_string_dtype(column.dtype):
        _check_lengths(path, column, rows)
        return column.asstr()[rows]
    return column[rows] if column.dtype.kind in "biuf" else column[rows].astype(object)


def _check_lengths(path: str, texts: Any, rows: slice) -> None:
    """Refuse a string that claims to be longer than the file, for which HDF5 would set aside up to 4 GiB.

    HDF5 keeps 16 bytes for each string, of which the first 4 are its length.
    """
    offset, (start, stop, _) = texts.id.get_offset(), rows.indices(len(texts))
    if offset and texts.dtype == object and texts.id.get_storage_size() == 16 * len(texts):
        with open_file(path) as file:
            file.seek(offset + 16 * start)
            if np.frombuffer(file.read(16 * (stop - start)), "<u4")[::4].max(initial=0) > file.seek(0, 2):
                raise ValueError(f"a string of {texts.name} is longer than the file")

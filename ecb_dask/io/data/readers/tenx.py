"""Cell Ranger's counts, as a matrix folder or `.h5`. As in scanpy, the features are the genes, by symbol."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ecb_dask.blocks import Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import BATCH_ROWS, Column, window
from ecb_dask.io.data.encoding import match_columns
from ecb_dask.io.data.genes import gene_names
from ecb_dask.io.data.readers.anndata import ObsColumn, anndata, checked, opened
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.streams import BATCH_VALUES, Stream, blocks_of_cells
from ecb_dask.io.locations import open_file, reading
from ecb_dask.kernels.arrays import Array, Matrix

GENES = "Gene Expression"


class H5Counts(Source):
    """Reads a 10x `.h5`. It is CSC with a column for each cell, which is CSR with a row for each."""

    sparse = True

    def __init__(self, path: str, group: str, n_rows: int, width: int, places: Array) -> None:
        self.path, self.group, self.width, self.places = path, group, width, places
        self.n_rows, self.n_features = n_rows, len(places)

    def read(self, start: int, stop: int) -> Matrix:
        with opened(self.path) as root:
            starts = root[self.group]["indptr"][start : stop + 1]
            data, indices = (root[self.group][name][starts[0] : starts[-1]] for name in ("data", "indices"))
            block = sp.csr_array((data, indices, starts - starts[0]), shape=(stop - start, self.width))
            return checked(block)[:, self.places]


class MarketCounts(Stream):
    """A Matrix Market file of genes × cells, whose entries may come in any order."""

    sparse = True

    def __init__(self, path: str, places: Array) -> None:
        self.path, self.places, self.n_features = path, places, len(places)
        with open_file(path, "rt", compression="infer") as file:
            self.width, self.n_rows, self.n_entries = _sizes(file)
        self.bounds, self.row_bytes = np.array([0, self.n_rows]), 12 * self.n_entries / max(self.n_rows, 1)

    def batches(self, start: int, stop: int) -> Iterator[Matrix]:
        blocks = blocks_of_cells(self._entries(), (self.n_rows, self.width))
        return window((block[:, self.places] for block in blocks), start, stop)

    def _entries(self) -> Iterator[Matrix]:
        with reading(self.path), open_file(self.path, "rt", compression="infer") as file:
            left = _sizes(file)[2]
            for lines in pd.read_csv(file, sep=r"\s+", header=None, chunksize=BATCH_VALUES):
                gene, cell, count = np.asarray_chkfinite(lines, np.float64).T
                left -= len(lines)
                places = cell.astype(int) - 1, gene.astype(int) - 1
                yield sp.coo_array((count.astype(np.float32), places), shape=(self.n_rows, self.width))
            if left:
                raise ValueError(f"it does not have the {self.n_entries:,} entries that it declares")


class Barcodes(Column):
    name = "barcode"

    def __init__(self, path: str, n_rows: int) -> None:
        self.path, self.n_rows = path, n_rows

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        return window((lines[0].to_numpy(object) for lines in _lines(self.path)), start, stop)


def open_dataset(request: Request) -> Dataset:
    """Open a 10x matrix, with its genes as the features and its barcodes as the ids."""
    request.one_of(["X"], "X")
    is_h5 = len(request.files) == 1
    path, *beside = request.files
    group, n_rows, symbols, gene_ids, kinds = _h5_header(path) if is_h5 else _folder_header(*beside)
    genes = np.flatnonzero(kinds == GENES) if GENES in kinds else np.arange(len(symbols))
    names = anndata.utils.make_index_unique(pd.Index(symbols[genes])).tolist()
    encoding, chosen = match_columns(gene_names(names, [gene_ids[genes]], request.like), request.like)
    places = genes if chosen is None else genes[chosen]
    source = H5Counts(path, group, n_rows, len(symbols), places) if group else MarketCounts(path, places)
    if (source.width, source.n_rows) != (len(symbols), n_rows):
        raise InputError(
            f"{path} is {source.width:,} × {source.n_rows:,}, but comes with {len(symbols):,} features and "
            f"{n_rows:,} barcodes; give the three files of one sample."
        )
    barcodes = (
        ObsColumn(path, "barcode", f"{group}/barcodes", n_rows) if is_h5 else Barcodes(beside[0], n_rows)
    )
    columns = {"barcode": barcodes}
    rows, ids = request.rows(source, encoding=encoding), request.id_column(columns, "barcode")
    return Dataset(request.path, rows, encoding, ids, columns, features=("X",), cell_matrices=("X",))


def _h5_header(path: str) -> tuple[str | None, int, Array, Array, Array]:
    """Return the matrix's group, the number of cells, and the features' symbols, ids and kinds.

    Before Cell Ranger 3, the group was named after the genome.
    """
    with opened(path) as root:
        groups = [name for name in root if f"{name}/barcodes" in root and f"{name}/indptr" in root]
        if len(groups) != 1:
            raise InputError(f"{path} is not a 10x matrix of one genome; save it as .h5ad, .npy or zarr.")
        group = root[groups[0]]
        symbols = group["features/name" if "features" in group else "gene_names"].asstr()[:]
        kinds = group["features/feature_type"].asstr()[:] if "features" in group else np.empty(0, object)
        ids = next((group[name].asstr()[:] for name in ("features/id", "genes") if name in group), symbols)
        return groups[0], len(group["barcodes"]), symbols, ids, kinds


def _folder_header(barcodes: str, features: str) -> tuple[str | None, int, Array, Array, Array]:
    table = pd.concat(_lines(features))
    symbols, kinds = np.array(table.get(1, table[0]), object), np.array(table.get(2, []), object)
    return None, sum(map(len, _lines(barcodes))), symbols, np.array(table[0], object), kinds


def _lines(path: str) -> Iterator[pd.DataFrame]:
    with reading(path), open_file(path, compression="infer") as file:
        yield from pd.read_csv(file, sep="\t", header=None, dtype=str, na_filter=False, chunksize=BATCH_ROWS)


def _sizes(file: Any) -> list[int]:
    """Read the numbers of genes, cells and entries, and leave the file at the first entry."""
    if not re.search(r"coordinate\s+(integer|real)\s+general", file.readline().lower()):
        raise ValueError("it is no general, sparse Matrix Market file")
    while (line := file.readline()).startswith(("%", "\n")):
        pass
    return [int(size) for size in line.split()]

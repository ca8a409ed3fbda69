"""Tells the version of the data that a result belongs to from any other version.

A store's listing is the quick test, but a touch or a copy changes it too. So a fit also takes a checksum of
the numbers that it reads, which costs it no pass of its own.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from pandas.util import hash_array

from ecb_dask.blocks import Executor, Rows, task
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.data.readers.formats import find_files
from ecb_dask.io.locations import digest, is_url, listing, locate
from ecb_dask.io.results.checksums import FILES_A_TASK
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.workflow.checkpoints import CheckpointFolder

SMALL_VALUES = 2**22  # so few are quickly read again, so their listing is never taken on trust


class DataChanged(InputError):
    """Raised when data changes while it is read. What was worked out so far may mix two versions of it."""


class Listing:
    """The files of some data, with their sizes and times. Take it before the data is opened."""

    def __init__(self, path: str, labels: Sequence[str] = ()) -> None:
        self.path, self.labels = locate(path), labels
        self.files = self._files()

    @property
    def digest(self) -> str:
        return digest(sorted(self.files.items()))

    def has_changed(self, output: str) -> bool:
        """Tell whether any file has changed, except in the folder `output`, which may lie in the data's."""
        differences = self._files().items() ^ self.files.items()
        return any(not name.startswith(f"{output}/") for name, _ in differences)

    def _files(self) -> dict[str, tuple[str, ...]]:
        try:
            return dict(find_files(self.path, self.labels)[1])
        except Exception:  # Opening the data names the cause.
            return {}


@dataclass(frozen=True)
class BlockChecksums:
    """A checksum of each block as it was first read. They are checkpoints, so a resumed fit has them too."""

    checkpoints: CheckpointFolder
    key: str

    def get(self, start: int, stop: int) -> int | None:
        return self.checkpoints.get(f"{self.key}-{start}-{stop}")

    def note(self, block: Matrix, first_row: int) -> int:
        """Store a block's checksum, or raise `DataChanged` if it had another before."""
        stop = first_row + block.shape[0]
        found, first_found = _block_checksum(block, first_row), self.get(first_row, stop)
        if first_found is None:
            self.checkpoints.add(f"{self.key}-{first_row}-{stop}", found)
        elif found != first_found:
            raise DataChanged(f"rows {first_row:,} to {stop - 1:,} differ from when they were first read")
        return found

    def __call__(self, block: Matrix, first_row: int, _: Any) -> Matrix:
        """Note a block and pass it on, as one of the transforms of `Rows`."""
        self.note(block, first_row)
        return block

    def total(self, rows: Rows, executor: Executor) -> str:
        """Return the `data_checksum` of the rows as they were first read."""
        spans = list(pairwise(rows.bounds.tolist()))
        batches = [spans[first : first + FILES_A_TASK] for first in range(0, len(spans), FILES_A_TASK)]
        known = list(chain(*executor.compute([task("checksum", self._get_all, batch) for batch in batches])))
        unread = [number for number, found in enumerate(known) if found is None]
        rest = executor.compute(rows.map("checksum", self.note, blocks=unread))
        return _total([found or 0 for found in known] + rest)

    def _get_all(self, spans: list[tuple[int, int]]) -> list[int | None]:
        return [self.get(*span) for span in spans]


def find_data(data: str, old_folder: str, folder: str) -> str:
    """Return the path of a run's data.

    If that is gone, the data may have moved along with the run's folder.
    """
    if any(map(is_url, (data, old_folder, folder))) or listing(data):
        return data
    beside = os.path.normpath(os.path.join(folder, os.path.relpath(data, old_folder)))
    return beside if listing(beside) else data


def is_small(rows: Rows) -> bool:
    """Tell whether data is so small that it is read again rather than trusted by its listing."""
    return rows.n_rows * rows.n_features <= SMALL_VALUES


def data_checksum(rows: Rows, executor: Executor) -> str:
    """Return a checksum of every number and its place, whatever the format, the chunks and the blocks."""
    return _total(executor.compute(rows.map("checksum", _block_checksum)))


def has_identifiers_of(dataset: Dataset, predictions: Predictions, executor: Executor) -> bool:
    """Tell whether each row has the id, or each pixel the coordinates, that its prediction has."""
    if (grid := dataset.grid) is not None:
        return grid.shape == predictions.shape and all(
            np.array_equal(grid.coords[dim].values, predictions.arrays[dim][:])
            for dim in grid.dims
            if dim in predictions.arrays and grid.coords[dim].dtype.kind in "iuf"  # dates are stored encoded
        )
    if dataset.ids is None or "id" not in predictions.arrays:
        return True
    return all(dataset.ids.scan("ids", executor, _same_ids, predictions))


def row_sums(block: Matrix, weights: Array, as_zero: Callable[[Array], Array] | None = None) -> Array:
    """Return for each row a weighted sum, modulo 2⁶⁴, of the bits of its values as float32.

    `as_zero` picks the values that count as 0.
    """
    with np.errstate(over="ignore"):
        values = (block.data if sp.issparse(block) else block).astype(np.float32, copy=False)
    bits = values.view(np.uint32) if as_zero is None else np.where(as_zero(values), 0, values.view(np.uint32))
    if sp.issparse(block):
        return sp.csr_array((bits.astype(np.uint64), block.indices, block.indptr), block.shape) @ weights
    return np.einsum("ij,j->i", bits, weights)


def _block_checksum(block: Matrix, first_row: int) -> int:
    """Return the sum over rows, modulo 2⁶⁴, of a hash of each row's number and values."""
    contents = row_sums(block, hash_array(np.arange(1, block.shape[1] + 1)) | np.uint64(1))
    places = hash_array(np.arange(first_row, first_row + block.shape[0]))
    return int(hash_array(contents + places).sum())


def _total(checksums: list[int]) -> str:
    return f"{sum(checksums) % 2**64:016x}"


def _same_ids(ids: Array, first_row: int, predictions: Predictions) -> bool:
    present = ~np.ma.getmaskarray(ids)
    now, then = np.ma.getdata(ids)[present], predictions.read("id", first_row, first_row + len(ids))[present]
    if now.dtype.kind in "iuf" and then.dtype.kind in "iuf":
        return np.array_equal(now, then, equal_nan=True)
    return list(map(as_text, now)) == list(map(as_text, then))

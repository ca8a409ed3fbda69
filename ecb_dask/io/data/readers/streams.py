"""Formats that cannot be entered in the middle: text files, Parquet's row groups and CSC matrices.

A long stretch of one is decoded once, in bounded memory, into a file a block. Every pass reads those.
"""

import atexit
import os
import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Lazy, Rows, Source, block_bounds, task
from ecb_dask.io.data.columns import BATCH_ROWS, recut
from ecb_dask.io.locations import exists, open_file
from ecb_dask.kernels.arrays import Array, Matrix, stack_rows

WHOLE_BYTES = 2**26  # a stretch up to this size is simply decoded whole
BATCH_VALUES = 2**20


class Stream(Source):
    """A source that can only be decoded from one of its `bounds` onwards."""

    bounds: Array  # the rows at which decoding can start
    row_bytes: float  # about what a decoded row weighs

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[Matrix]:
        """Yield rows `start:stop`, in pieces of bounded size."""

    def read(self, start: int, stop: int) -> Matrix:
        return stack_rows(list(self.batches(start, stop)))


class Unpacked(Source):
    """Reads a stream's long stretches from `folder`, where each is first decoded into a file a block."""

    bounds: Array

    def __init__(self, stream: Stream, stretches: list[tuple[int, int]], folder: str) -> None:
        self.stream, self.stretches, self.folder = stream, stretches, folder
        self.n_rows, self.n_features, self.sparse = stream.n_rows, stream.n_features, stream.sparse
        blocks = block_bounds(self.n_rows, self.n_features, self.sparse)
        cuts = [blocks[(blocks > start) & (blocks < stop)] for start, stop in stretches]
        self.bounds = np.union1d(stream.bounds, np.concatenate(cuts))

    def ready(self) -> Lazy:
        """Make each pass wait for the unpacking, which has work to do only the first time."""
        source = super().ready()
        unpacking = [task("unpack", Unpacked.unpack, source, *stretch) for stretch in self.stretches]
        return task("unpack", _after, source, unpacking)

    def unpack(self, start: int, stop: int) -> None:
        """Decode one stretch into files, unless that was done before."""
        if exists(done := f"{self.folder}/{start}.done"):
            return
        cuts = self._cuts(start, stop)
        for first, pieces in zip(cuts, recut(self.stream.batches(start, stop), np.diff(cuts)), strict=False):
            with open_file(f"{self.folder}/{first}.npz", "wb") as file:
                if self.sparse:
                    sp.save_npz(file, stack_rows(pieces), compressed=False)
                else:
                    np.savez(file, rows=stack_rows(pieces))
        open_file(done, "wb").close()

    def read(self, start: int, stop: int) -> Matrix:
        return stack_rows([self._chunk(*span) for span in pairwise(self._cuts(start, stop))])

    def _cuts(self, start: int, stop: int) -> list[int]:
        return self.bounds[
            np.searchsorted(self.bounds, start) : np.searchsorted(self.bounds, stop) + 1
        ].tolist()

    def _chunk(self, start: int, stop: int) -> Matrix:
        if not any(low <= start < high for low, high in self.stretches):
            return self.stream.read(start, stop)
        with open_file(f"{self.folder}/{start}.npz") as file:
            return sp.load_npz(file) if self.sparse else np.load(file)["rows"]


def source_rows(source: Source, fingerprint: str, scratch: str | None, **facts: Any) -> Rows:
    """Return a source's `Rows`. The long stretches of a stream are unpacked in `scratch` when first read."""
    if isinstance(source, Stream):
        spans = pairwise(source.bounds.tolist())
        if long := [
            (start, stop) for start, stop in spans if (stop - start) * source.row_bytes > WHOLE_BYTES
        ]:
            source = Unpacked(source, long, f"{scratch or _temporary_folder()}/{fingerprint}")
    return Rows.from_source(source, fingerprint=fingerprint, **facts)


def blocks_of_cells(pieces: Iterator[Matrix], shape: tuple[int, int]) -> Iterator[Matrix]:
    """Yield a sparse matrix as blocks of rows, given `pieces` of its full `shape` that add up to it.

    The pieces pass through a temporary file.
    """
    spans = list(pairwise(block_bounds(*shape, sparse=True).tolist()))
    offsets: list[list[int]] = [[] for _ in spans]
    with tempfile.TemporaryFile() as file:
        for piece in map(sp.csr_array, pieces):
            for saved, (top, bottom) in zip(offsets, spans, strict=True):
                if (part := piece[top:bottom].tocoo()).nnz or not saved:
                    saved.append(file.tell())
                    for values in (part.data, part.row, part.col):
                        np.save(file, values)
        for saved, (top, bottom) in zip(offsets, spans, strict=True):
            parts = []
            for offset in saved:
                file.seek(offset)
                parts.append([np.load(file) for _ in range(3)])
            data, *cells = map(np.concatenate, zip(*parts, strict=True))
            yield sp.csr_array((data, cells), shape=(bottom - top, shape[1]))


def batch_rows(width: float) -> int:
    """Return how many rows of `width` values to decode at a time."""
    return int(np.clip(BATCH_VALUES // max(width, 1), 16, BATCH_ROWS))


def _after(value: Any, _: Any) -> Any:
    return value


@cache
def _temporary_folder() -> str:
    parent = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    folder = os.path.join(os.path.abspath(parent), f"ecb-dask-{uuid4().hex}")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder

"""Columns of one value a row, such as ids, labels and groups, which are read lazily."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor, share, task
from ecb_dask.io.locations import reading
from ecb_dask.kernels.arrays import Array

BATCH_ROWS = 2**16


class Column(ABC):
    """A lazy column, whose empty cells are masked. It is sent to workers, so it holds no open file."""

    name: str
    n_rows: int
    typed = True  # False if its text may stand for numbers
    step = 4 * BATCH_ROWS  # between bounds that are even

    def bounds(self) -> Array:
        """Return the rows, from 0 to `n_rows`, at which reading can start without decoding earlier ones."""
        return even_bounds(self.n_rows, self.step)

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[Array]:
        """Yield rows `start:stop`, in pieces of bounded size."""

    def read(self, start: int, stop: int) -> Array:
        return np.ma.concatenate(list(self.batches(start, stop)))

    def dtype(self) -> np.dtype:
        """Return the type of the first cell that is not empty. A shard of empty cells may have any type."""
        filled = (batch for batch in self.batches(0, self.n_rows) if np.ma.count(batch))
        return next(filled, np.empty(0, object)).dtype

    def scan(self, name: str, executor: Executor, function: Callable[..., Any], shared: Any) -> list[Any]:
        """Return `function(values, first_row, shared)` for every piece, in order. Keep its results small."""
        column, constant = share(self, "source"), share(shared)
        spans = pairwise(merge_bounds(self.bounds(), BATCH_ROWS).tolist())
        parts = executor.compute([task(name, _scan, column, *span, function, constant) for span in spans])
        return [result for part in parts for result in part]

    def take(self, rows: Array, executor: Executor | None = None) -> Array:
        """Return the values on the given rows, in the order given."""
        if not len(rows):
            return np.ma.empty(0, object)
        wanted, places = np.unique(rows, return_inverse=True)
        return np.ma.concatenate(self.scan("ids", executor or Executor.choose(False), _pick, wanted))[places]


class ArrayColumn(Column):
    """The cells, line after line, of an array that is read only when it is sliced."""

    def __init__(self, name: str, array: Any, empty: Any = None) -> None:
        self.name, self.array, self.empty = name, array, empty
        self.n_rows, self.width = math.prod(array.shape), math.prod(array.shape[1:])
        chunk = getattr(array, "chunks", (1,))[0]
        self.lines = max(BATCH_ROWS // max(self.width * chunk, 1), 1) * chunk
        self.step = self.lines * self.width

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        for i, low, high in overlaps(self.bounds(), start, stop):
            with reading(self.name):
                values = self.array[i * self.lines : (i + 1) * self.lines].ravel()[low:high]
            if values.dtype.kind in "STU":
                values = values.astype("T").astype(object)
            yield values if self.empty is None else np.ma.array(values, mask=values == self.empty)


def even_bounds(n_rows: int, step: int) -> Array:
    """Return the bounds that cut `n_rows` into pieces of `step` rows and a shorter last one."""
    return np.append(np.arange(0, n_rows, max(step, 1)), n_rows)


def merge_bounds(bounds: Array, least: int) -> Array:
    """Keep the ends of `bounds`, and some between them that lie about `least` rows apart or more."""
    return np.union1d(bounds[np.unique(bounds // least, return_index=True)[1]], bounds[-1])


def overlaps(bounds: Array, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Yield each piece between `bounds` that has some of rows `start:stop`.

    Each is given as its number, and the start and stop of those rows within it.
    """
    for i in range(int(np.searchsorted(bounds, start, "right")) - 1, int(np.searchsorted(bounds, stop))):
        low, high = int(bounds[i]), int(bounds[i + 1])
        if low < high:
            yield i, max(start, low) - low, min(stop, high) - low


def recut(batches: Iterable[Any], sizes: Iterable[int]) -> Iterator[list[Any]]:
    """Yield, for each of `sizes`, the slices of `batches` that hold the next so many rows."""
    stream, rest = iter(batches), None
    for size in sizes:
        pieces = []
        while size:
            batch = next(stream) if rest is None else rest
            pieces.append(batch[:size])
            rest = batch[size:] if batch.shape[0] > size else None
            size -= pieces[-1].shape[0]
        yield pieces


def window(batches: Iterable[Any], start: int, stop: int) -> Iterator[Any]:
    """Yield rows `start:stop` of a stream of arrays, frames or record batches."""
    position = 0
    for batch in batches:
        end = position + batch.shape[0]
        if end > max(start, position):
            yield batch[max(start - position, 0) : stop - position]
        if (position := end) >= stop:
            return
    raise EOFError("it has fewer rows than when it was opened")


def masked(values: Any) -> Array:
    """Return a pandas column with its empty cells masked, so that whole numbers beside them stay whole."""
    series = pd.Series(values)
    empty = series.isna().to_numpy()
    if isinstance(series.dtype, pd.CategoricalDtype) and len(series.cat.categories):
        return np.ma.array(series.cat.categories.to_numpy()[series.cat.codes.to_numpy()], mask=empty)
    if series.dtype.kind not in "biuf":
        return np.ma.array(series.to_numpy(object, na_value=""), mask=empty)
    dtype = getattr(series.dtype, "numpy_dtype", series.dtype)
    return np.ma.array(series.to_numpy(dtype, na_value=dtype.type(0)), mask=empty)


def _scan(column: Column, start: int, stop: int, function: Callable[..., Any], shared: Any) -> list[Any]:
    results = []
    for values in column.batches(start, stop):
        results.append(function(values, start, shared))
        start += len(values)
    return results


def _pick(values: Array, first_row: int, rows: Array) -> Array:
    low, high = np.searchsorted(rows, [first_row, first_row + len(values)])
    return values[rows[low:high] - first_row]

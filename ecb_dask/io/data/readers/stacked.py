"""Joins several `.npy` or `.h5ad` files into one data set, with one's rows after another's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Rows
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column, overlaps
from ecb_dask.io.data.encoding import AbsentColumns
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.locations import digest
from ecb_dask.kernels.arrays import Array, Matrix, dense

STACKED = ("npy", "anndata")


class StackedColumn(Column):
    """A column across files: `parts[i]` has rows `starts[i]:starts[i + 1]`, or is None for empty cells."""

    def __init__(self, parts: Sequence[Column | None], starts: Array) -> None:
        self.parts, self.starts, self.n_rows = parts, starts, int(starts[-1])
        self.first = next(part for part in parts if part is not None)
        self.name, self.typed = self.first.name, self.first.typed

    def bounds(self) -> Array:
        inner = (start + part.bounds() for part, start in zip(self.parts, self.starts, strict=False) if part)
        return np.unique(np.concatenate([self.starts, *inner]))

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        for i, low, high in overlaps(self.starts, start, stop):
            if (part := self.parts[i]) is None:
                yield np.ma.array(np.zeros(high - low, self.first.dtype()), mask=True)
            else:
                yield from part.batches(low, high)


def open_stacked(request: Request, read: Callable[[Request], Dataset]) -> Dataset:
    """Open the files as one. The first says which features there are, and the others are matched with it."""
    requests = [replace(request, path=name, files={name: facts}) for name, facts in request.files.items()]
    if len(requests) == 1:
        only = read(request)
        return replace(only, shards=[(requests[0].path, range(only.rows.n_rows))])
    first = read(requests[0])
    parts = [first, *(_like(first, other, read) for other in requests[1:])]
    starts = np.cumsum([0, *(part.rows.n_rows for part in parts)])
    rows = Rows.from_chunks(
        [block for part in parts for block in part.rows.map("read", _as_sparse_or_dense, first.rows.sparse)],
        np.unique(
            np.concatenate([start + part.rows.bounds for part, start in zip(parts, starts, strict=False)])
        ),
        first.rows.n_features,
        sparse=first.rows.sparse,
        fingerprint=digest(part.rows.fingerprint for part in parts),
        feature_names=first.rows.feature_names,
    )
    names = dict.fromkeys(name for part in parts for name in part.columns)
    return replace(
        first,
        path=request.path,
        rows=rows,
        ids=first.ids and StackedColumn([part.ids for part in parts], starts),
        columns={name: StackedColumn([part.columns.get(name) for part in parts], starts) for name in names},
        cell_matrices=tuple(
            name for name in first.cell_matrices if all(name in p.cell_matrices for p in parts)
        ),
        shards=[(name, range(*span)) for name, span in zip(request.files, pairwise(starts), strict=True)],
    )


def _like(first: Dataset, request: Request, read: Callable[[Request], Dataset]) -> Dataset:
    try:
        found = read(replace(request, like=first.encoding, like_features=first.features))
    except AbsentColumns as absent:
        raise InputError(
            f"{request.path} lacks {len(absent.names):,} genes of {first.path}; keep only the shared ones."
        ) from None
    if found.rows.n_features != first.rows.n_features:
        raise InputError(
            f"{request.path} has {found.rows.n_features:,} features, and {first.path} has "
            f"{first.rows.n_features:,}; give a pattern that picks only files of the same features."
        )
    return found


def _as_sparse_or_dense(block: Matrix, _: int, sparse: bool) -> Matrix:
    return sp.csr_array(block) if sparse else dense(block)

"""A zarr array as `Rows`, recognised again by its store's listing."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore

from ecb_dask.blocks import Rows, Source
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.locations import _VERSION_KEYS, digest, listing
from ecb_dask.kernels.arrays import Array, Matrix

CHUNK_KEY = re.compile(r"(c[./])?\d+[./]\d+")


@dataclass
class ZarrSource(Source):
    array: zarr.Array

    def __post_init__(self) -> None:
        self.n_rows, self.n_features = self.array.shape

    def chunk_bounds(self) -> Array:
        return np.append(np.arange(0, self.n_rows, self.array.chunks[0]), self.n_rows)

    def read(self, start: int, stop: int) -> Matrix:
        return self.array[start:stop]


def zarr_rows(array: zarr.Array, **facts: Any) -> Rows:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(
            f"The zarr array is {array.ndim}-dimensional {array.dtype}; give numbers, in rows and columns."
        )
    array = anchored(array)
    fingerprint = None
    if files := _listing(array):
        _warn_of_missing_chunks(array, sum(bool(CHUNK_KEY.fullmatch(name)) for name in files))
        fingerprint = digest([array.shape, str(array.dtype), *sorted(files.items())])
    return Rows.from_source(ZarrSource(array), fingerprint=fingerprint, **facts)


def anchored(array: zarr.Array) -> zarr.Array:
    """The same array by its absolute path, since workers may have been started in another folder."""
    if not isinstance(array.store, LocalStore) or array.store.root.is_absolute():
        return array
    return zarr.open_array(LocalStore(array.store.root.absolute(), read_only=True), path=array.path, mode="r")


def _listing(array: zarr.Array) -> dict[str, tuple[str, ...]] | None:
    """Each file's size and its time or ETag; None for a store that does not tell them."""
    store = array.store
    if isinstance(store, LocalStore):
        fs, root = None, str(store.root / array.path)
    elif isinstance(store, FsspecStore):
        fs, root = store.fs, f"{store.path}/{array.path}".rstrip("/")
    else:
        return None
    try:
        # The store's own file system has its credentials.
        files = listing(root) if fs is None else _versions(sync(fs._find(root, detail=True)))
    except (OSError, NotImplementedError):  # a store may allow reading but not listing
        return None
    known = files and all(len(facts) > 1 for facts in files.values())
    return {name.removeprefix(root).lstrip("/"): facts for name, facts in files.items()} if known else None


def _versions(entries: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    return {
        name: tuple(str(info[key]) for key in _VERSION_KEYS if key in info) for name, info in entries.items()
    }


def _warn_of_missing_chunks(array: zarr.Array, present: int) -> None:
    unit = array.shards or array.chunks
    expected = int(np.prod([-(-length // step) for length, step in zip(array.shape, unit, strict=True)]))
    if present < expected:
        kind = "shards" if array.shards else "chunks"
        fill = 0 if array.fill_value is None else array.fill_value
        warnings.warn(
            f"{expected - present:,} of the zarr array's {expected:,} {kind} are missing, and are read as "
            f"the fill value {fill}; unless that is what they held, write it again.",
            InputWarning,
            stacklevel=2,
        )

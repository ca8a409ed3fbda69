"""Reads a zarr array as `Rows`. The listing of its files tells whether it has changed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import zarr
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore

from ecb_dask.blocks import Rows, Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import even_bounds
from ecb_dask.io.locations import digest, listing, reading, require, version_of
from ecb_dask.io.stores import zarr_store
from ecb_dask.io.values import warn
from ecb_dask.kernels.arrays import Array, Matrix

CHUNK_KEY = re.compile(r"(c[./])?\d+([./]\d+)*")
NO_DATA = ("_FillValue", "missing_value", "nodata")
UNPACKED = dict.fromkeys(NO_DATA) | {"scale_factor": 1, "add_offset": 0, "_Unsigned": None}


class ZarrSource(Source):
    """Reads a zarr matrix. Rows that lie wholly in absent chunks count as missing, unless it `is_whole`.

    zarr stores no chunk that holds only the fill value, so such a chunk cannot be told from a lost one.
    """

    def __init__(self, array: zarr.Array, is_whole: bool = False) -> None:
        self.array, self.packing, self.is_whole = array, packing(stored_attributes(array)), is_whole
        self.n_rows, self.n_features = array.shape
        self.bounds = even_bounds(self.n_rows, array.chunks[0])

    def read(self, start: int, stop: int) -> Matrix:
        with reading(str(self.array.store_path).removeprefix("file://")):
            values = decode(self.array[start:stop], self.packing)
        return values if self.is_whole else without_absent(values, self.array, start)


def without_absent(values: Array, array: zarr.Array, start: int) -> Array:
    """Put NaN in those of the array's rows, from `start` on, that lie wholly in absent chunks."""
    chunks = np.arange(start, start + len(values)) // array.chunks[0] - start // array.chunks[0]
    absent = all_fill(values, fill_of(array), chunks)
    return np.where(absent[:, None], np.float32("nan"), values) if absent.any() else values


def all_fill(rows: Array, fill: Array, chunks: Array) -> Array:
    """Tell for each row whether all the rows that share its number in `chunks` hold nothing but `fill`."""
    fill, firsts = fill.astype(rows.dtype), np.unique(chunks, return_index=True)[1]
    if (rows[firsts] != fill).any(axis=1).all():  # One row clears a chunk, and nearly always does.
        return np.zeros(len(rows), bool)
    return np.bincount(chunks, (rows != fill).any(axis=1))[chunks] == 0


def fill_of(array: zarr.Array) -> Array:
    """Return the decoded value that an absent chunk reads as."""
    return decode(np.array([array.fill_value or 0], array.dtype), packing(stored_attributes(array)))


def zarr_rows(array: zarr.Array, is_whole: bool = False) -> Rows:
    """Return a zarr matrix as `Rows`, with a fingerprint if its store can be listed."""
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"The zarr array is {array.shape} {array.dtype}; give numbers, in rows and columns.")
    array = anchored(array)
    files = checked_listing(array)
    fingerprint = digest([array.shape, str(array.dtype), *sorted(files.items())]) if files else None
    return Rows.from_source(ZarrSource(array, is_whole), fingerprint=fingerprint)


def anchored(array: zarr.Array) -> zarr.Array:
    """Open an array on a disk again, through our store, which checks its chunks, and by its absolute path.

    Workers may have been started in another folder.
    """
    store = array.store
    if not isinstance(store, LocalStore) or (store.root.is_absolute() and type(store) is not LocalStore):
        return array
    return zarr.open_array(zarr_store(str(store.root.absolute())), path=array.path, mode="r")


def stored_attributes(array: zarr.Array) -> dict[str, Any]:
    """Return an array's attributes as xarray sees them.

    Its no-data is the fill value in format 2, and may be encoded as text in format 3.
    """
    attrs: dict[str, Any] = dict(array.attrs)
    if "_ARRAY_DIMENSIONS" in attrs and array.metadata.zarr_format == 2:
        is_default = array.fill_value == 0 and "scale_factor" not in attrs  # zarr's own, and no mark
        return attrs if is_default else {"_FillValue": array.fill_value, **attrs}
    if isinstance(fill := attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        attrs["_FillValue"] = require("xarray.backends.zarr").FillValueCoder.decode(fill, array.dtype)
    return attrs


def packing(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """Pick the attributes that scale the stored numbers or mark no-data. A mark of NaN needs no decoding."""
    given = {key: attrs[key] for key in UNPACKED if attrs.get(key) is not None}
    return {
        key: value
        for key, value in given.items()
        if np.all(value == value) and np.any(value != UNPACKED[key])
    }


def decode(values: Any, packed: Mapping[str, Any]) -> Any:
    """Apply the attributes of `packing` to a NumPy or Dask array, which gives NaN for no-data."""
    if not packed:
        return values
    xr, attrs = require("xarray"), {"missing_value": packed.get("nodata"), **packed}
    stored = xr.DataArray(values, attrs={key: value for key, value in attrs.items() if value is not None})
    return xr.decode_cf(stored.to_dataset(name="values"))["values"].data


def checked_listing(array: zarr.Array) -> dict[str, tuple[str, ...]]:
    """Return each file's size and its time or ETag, if the store tells them, and warn of absent chunks."""
    store, files = array.store, {}
    with suppress(OSError, NotImplementedError):  # a store may allow reading but not listing
        if isinstance(store, LocalStore):
            files = listing(root := str(store.root / array.path))
        elif isinstance(store, FsspecStore):  # its own file system has its credentials
            found = sync(store.fs._find(root := f"{store.path}/{array.path}".rstrip("/"), detail=True))
            files = {name: version_of(info) for name, info in found.items()}
    files = {name.removeprefix(root).lstrip("/"): facts for name, facts in files.items()}
    expected = int(np.prod(np.ceil(np.divide(array.shape, array.shards or array.chunks))))
    if files and (lost := expected - sum(bool(CHUNK_KEY.fullmatch(name)) for name in files)) > 0:
        kind = "shards" if array.shards else "chunks"
        warn(
            f"{lost:,} of the zarr array's {expected:,} {kind} are missing. Rows that lie wholly in "
            f"them get no answer, and other cells in them are the fill value {array.fill_value or 0}."
        )
    return files if all(len(facts) > 1 for facts in files.values()) else {}

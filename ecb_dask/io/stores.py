"""Opens zarr stores, and writes the parts that our zarr groups have in common."""

import asyncio
import re
import warnings
from collections.abc import AsyncIterator
from itertools import pairwise, product
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore

from ecb_dask.blocks import Lazy, share, task
from ecb_dask.io.data.columns import BATCH_ROWS, Column, merge_bounds, recut
from ecb_dask.io.locations import filesystem, is_url, remove
from ecb_dask.io.values import as_text

INGESTED = "ecb-dask data"
ALL_CHUNKS: Any = {"write_empty_chunks": True}  # so that an absent one is known to be unfinished or lost


class _WholeChunks(Store):
    """Refuses a Blosc chunk that is shorter than its header says. Blosc itself would read past its end."""

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        get, prototype = super().get, prototype or default_buffer_prototype()  # type: ignore[safe-super]
        found = await get(key, prototype, byte_range)
        if found is None or byte_range:
            return found
        header = found[:16].to_bytes()
        if header[:1] == b"\x02" and (len(header) < 16 or int.from_bytes(header[12:], "little") > len(found)):
            # Other chunks may start alike, so the array's metadata decides.
            for folder, name in product(PurePosixPath(key).parents, ("zarr.json", ".zarray")):
                if (metadata := await get(str(folder / name), prototype)) is not None:
                    if re.search(rb'"(id|name)":\s*"(numcodecs\.)?blosc"', metadata.to_bytes()):
                        raise ValueError(f"its chunk {key} is cut short")
                    break
        return found


class _DiskStore(_WholeChunks, LocalStore):
    pass


class _ObjectStore(_WholeChunks, FsspecStore):
    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        """Skip the empty object by which S3's console marks a folder. zarr would take it for a group."""
        async for name in super().list_dir(prefix):
            if name:
                yield name

    async def delete(self, key: str) -> None:
        """Delete one path literally. zarr gives it to fsspec as a pattern, which may match other objects."""
        self._check_writable()
        await asyncio.to_thread(remove, self.fs.sync_fs.unstrip_protocol(f"{self.path}/{key}".rstrip("/")))

    async def delete_dir(self, prefix: str) -> None:
        await self.delete(prefix)

    async def clear(self) -> None:
        await self.delete("")


def zarr_store(location: str) -> Any:
    """Return the zarr store at a path or URL."""
    if is_url(location):
        # A file system that is itself asynchronous would complain at exit of a session that nobody closes.
        fs, path = filesystem(location)
        return _ObjectStore(AsyncFileSystemWrapper(fs, asynchronous=True), path=path)
    return _DiskStore(location)


def dimensions(array: Any) -> tuple[str, ...]:
    """Return the names of an array's axes, as xarray writes them in either format, if it has any."""
    return tuple(getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ()))


def seal(path: str, complete: bool) -> None:
    """Set the attribute `complete`, and gather the arrays' metadata where xarray looks for it first."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        warnings.filterwarnings("ignore", r"Object at \.ecb-")  # the writer's lock
        zarr.consolidate_metadata(zarr_store(path))
    zarr.open_group(zarr_store(path), mode="r+").attrs["complete"] = complete


def create_column(group: zarr.Group, name: str, column: Column, chunk_rows: int) -> None:
    """Create the array for a column. Its fill value stands for an empty cell."""
    kinds = {"i": ("int64", -(2**63)), "u": ("uint64", 2**64 - 1), "f": ("float64", np.nan)}
    dtype, empty = kinds.get(column.dtype().kind, (str, ""))
    group.create_array(
        name,
        shape=column.n_rows,
        chunks=(chunk_rows,),
        dtype=dtype,
        fill_value=empty,
        dimension_names=["row"],
    )


def write_column(path: str, column: Column) -> list[Lazy]:
    """Return tasks that fill the array at `path` from a column. Each task writes whole chunks."""
    array = zarr.open_array(zarr_store(path), mode="r+")
    step, source = array.chunks[0], share(column, "source")
    cuts = np.minimum(-(-merge_bounds(column.bounds(), BATCH_ROWS) // step) * step, column.n_rows)
    return [task("write", _write_span, array, source, *span) for span in pairwise(np.unique(cuts).tolist())]


def _write_span(array: Any, column: Column, start: int, stop: int) -> None:
    cuts = [*range(start, stop, array.chunks[0]), stop]
    for first, pieces in zip(cuts, recut(column.batches(start, stop), np.diff(cuts)), strict=False):
        values = np.ma.concatenate(pieces)
        cells = np.ma.getdata(values) if values.dtype != object else values.filled(0)
        cells = (
            cells.astype(array.dtype) if array.dtype.kind in "iuf" else np.array([*map(as_text, cells)], "T")
        )
        cells[np.ma.getmaskarray(values)] = array.fill_value
        array[first : first + len(cells)] = cells

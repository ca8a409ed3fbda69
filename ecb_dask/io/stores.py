"""What the zarr groups that we write have in common."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore

from ecb_dask.blocks import Lazy, share, task
from ecb_dask.io.columns import BATCH_ROWS, Column, merge_bounds, recut
from ecb_dask.io.locations import is_url

INGESTED = "ecb-dask data"


def zarr_store(location: str) -> Any:
    if is_url(location):
        return FsspecStore.from_url(location, storage_options={"use_listings_cache": False})
    return LocalStore(location)


def dimensions(array: Any) -> tuple[str, ...]:
    """The names of an array's axes, as xarray writes them in either format; none if it has none."""
    return tuple(getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ()))


def seal(path: str, complete: bool) -> None:
    """Set the attribute `complete`, and gather the arrays' metadata where xarray looks for it first."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(zarr_store(path))
    zarr.open_group(zarr_store(path), mode="r+").attrs["complete"] = complete


def create_column(group: zarr.Group, name: str, column: Column, chunk_rows: int) -> None:
    dtype = column.read(0, 1).dtype
    group.create_array(
        name,
        shape=column.n_rows,
        chunks=(chunk_rows,),
        dtype=dtype if dtype.kind in "biuf" else str,
        dimension_names=["row"],
    )


def write_column(path: str, column: Column) -> list[Lazy]:
    """Tasks that fill the array at `path`, each with whole chunks that start near one of its own bounds."""
    array = zarr.open_array(zarr_store(path), mode="r+")
    step, source = array.chunks[0], share(column, "source")
    cuts = np.minimum(-(-merge_bounds(column.bounds(), BATCH_ROWS) // step) * step, column.n_rows)
    return [task("write", _write_span, array, source, *span) for span in pairwise(np.unique(cuts).tolist())]


def _write_span(array: Any, column: Column, start: int, stop: int) -> None:
    cuts = [*range(start, stop, array.chunks[0]), stop]
    for first, pieces in zip(cuts, recut(column.batches(start, stop), np.diff(cuts)), strict=False):
        values = np.ma.concatenate(pieces)
        if array.dtype.kind not in "biuf":
            values = np.where(np.ma.getmaskarray(values), "", np.ma.getdata(values).astype("T"))
        array[first : first + len(values)] = np.ma.filled(values, np.nan if array.dtype.kind == "f" else -1)

"""Any data set as a zarr group that is quick to read; `readers/ingested.py` reads it.

`X` has the encoded features, in chunks that are the work's blocks; a sparse one is a group with a CSR matrix
for each. `columns/0`, `columns/1`, ... are the ids, labels and whatever else is no feature.
"""

from typing import Any

import numpy as np
import zarr

from ecb_dask.blocks import Executor
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.data.readers.ingested import CSR_PARTS, FORMAT_VERSION, count_chunks
from ecb_dask.io.locations import listing, remove
from ecb_dask.io.stores import ALL_CHUNKS, INGESTED, create_column, seal, write_column, zarr_store
from ecb_dask.kernels.arrays import Matrix
from ecb_dask.models.stored import pack

SCRATCH, VECTORS = "unpacked", "embedded"  # folders that the store has only until it is whole


def begin(path: str, key: str) -> None:
    """Create an unfinished store.

    `key` is equal for stores that are made of the same data in the same way.
    """
    facts = {"format": INGESTED, "format_version": FORMAT_VERSION, "key": key, "complete": False}
    zarr.create_group(zarr_store(path), attributes=facts)


def shape_of(path: str) -> Any:
    return zarr.open_group(zarr_store(path), mode="r").attrs["shape"]


def ingest(dataset: Dataset, path: str, executor: Executor) -> None:
    """Write a data set into the store that `begin` created, and mark it complete."""
    rows, grid, group = dataset.rows, dataset.grid, zarr.open_group(zarr_store(path), mode="r+")
    shape, step = (rows.n_rows, rows.n_features), int(rows.bounds[1])
    if rows.sparse:
        blocks = rows.map("ingest", _write_sparse, group.create_group("X"))
    else:
        dtype = np.result_type(executor.compute([rows.take("read", np.arange(1))])[0], np.float32)
        X = group.create_array("X", shape=shape, chunks=(step, shape[1]), dtype=dtype)
        blocks = rows.map("ingest", _write_dense, X.with_config(ALL_CHUNKS))
    features = set(dataset.encoding.names if dataset.encoding else ())
    columns = {
        column.name: column
        for column in dataset.columns.values()
        if column.name not in features or column is dataset.ids
    }
    writes = []
    for i, column in enumerate(columns.values()):
        create_column(group, f"columns/{i}", column, max(step, 2**16))
        writes += write_column(f"{path}/columns/{i}", column)
    if grid:
        grid.coords.to_zarr(zarr_store(f"{path}/grid"), zarr_format=3, consolidated=False)
    group.attrs.update(
        {
            "shape": shape,
            "block_rows": step,
            "encoding": pack(dataset.encoding)[0],
            "columns": list(columns),
            "typed": all(column.typed for column in dataset.columns.values()),
            "id": dataset.id,
            "groups": dataset.groups.name if dataset.groups else None,
            "grid": {"dims": grid.dims, "shape": grid.shape} if grid else None,
        }
    )
    executor.compute([*blocks, *writes], watch=blocks)
    for name in SCRATCH, VECTORS:
        remove(f"{path}/{name}")
    group.attrs["chunks"] = count_chunks(path, listing(path))
    seal(path, True)


def _write_dense(block: Matrix, first_row: int, X: Any) -> None:
    X[first_row : first_row + len(block)] = block


def _write_sparse(block: Matrix, first_row: int, X: Any) -> None:
    for name in CSR_PARTS:
        values = getattr(block, name)
        chunks = (max(len(values), 1),)
        X.create_array(f"{first_row}-{name}", data=values, chunks=chunks, config=ALL_CHUNKS, overwrite=True)

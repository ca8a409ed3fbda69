"""How a person finds a row in the data: by its number, its id, or its pixel's coordinates."""

from typing import Any, TypeAlias

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.io.data.readers import Dataset
from ecb_dask.kernels.arrays import Array

Columns: TypeAlias = dict[str, list[Any]]


def row_identifiers(rows: Array, dataset: Dataset | None, executor: Executor) -> Columns:
    columns = {"row": rows.tolist()}
    if dataset is None or not len(rows):
        return columns
    if dataset.ids is not None:
        columns["id"] = dataset.ids.take(rows, executor).tolist()
    if (grid := dataset.grid) is not None:
        for dim, places in zip(grid.dims, np.unravel_index(rows, grid.shape), strict=True):
            values = grid.coords[dim].values[places] if dim in grid.coords else places
            # A dimension may be called "row" itself.
            columns[f"pixel {dim}"] = values.tolist()
    return columns

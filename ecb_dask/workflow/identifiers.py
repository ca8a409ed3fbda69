"""Makes the columns by which a person knows a row: its number, its id, its coordinates and its content."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.values import as_text, folded, some
from ecb_dask.kernels.arrays import Array

Columns: TypeAlias = dict[str, list[Any]]

# Our own tables' columns. A shown column of such a name would be read back as one of them.
TAKEN = {"row", "col", "id", "barcode", "label", "group", "audit", "reason", "confidence", "novelty"}


def row_identifiers(rows: Array, dataset: Dataset | None, executor: Executor) -> Columns:
    """Return the rows' numbers, with their ids and their pixels' coordinates where the data has those."""
    columns = {"row": rows.tolist()}
    if dataset is None:
        return columns
    if dataset.ids is not None:
        columns["id"] = dataset.ids.take(rows, executor).tolist() if len(rows) else []
    if (grid := dataset.grid) is not None:
        for dim, places in zip(grid.dims, np.unravel_index(rows, grid.shape), strict=True):
            values = grid.coords[dim].values[places] if dim in grid.coords else places
            # A dimension may be called "row" itself.
            columns[f"pixel {dim}"] = values.tolist()
    return columns


def shown_columns(dataset: Dataset, names: Sequence[str]) -> dict[str, Column]:
    """Return the columns that --show names, by the headings that they get."""
    if absent := [name for name in names if name not in dataset.columns]:
        offered = dataset.column_names
        remedy = f"choose from {some(offered, 12)}" if offered else "it has no named columns, so drop --show"
        raise InputError(f"{dataset.path} has no column {some(absent)} to show; {remedy}")
    taken = TAKEN | {
        folded(name) for name in [dataset.id or "id", *(dataset.grid.dims if dataset.grid else ())]
    }
    return {f"data {name}" if folded(name) in taken else name: dataset.columns[name] for name in names}


def shown_cells(rows: Array, shown: dict[str, Column], executor: Executor) -> Columns:
    """Read the shown columns on some rows, as text, which is empty for an empty cell."""
    cells: dict[str, Any] = {
        name: column.take(rows, executor) if len(rows) else [] for name, column in shown.items()
    }
    return {
        name: ["" if cell is np.ma.masked else as_text(cell) for cell in column]
        for name, column in cells.items()
    }

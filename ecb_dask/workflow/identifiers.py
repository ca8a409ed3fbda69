"""Makes the columns by which a person knows a row: its number, its id, its coordinates and its content."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.values import as_text, folded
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
        columns["id"] = dataset.ids.take(rows, executor).tolist()
    if (grid := dataset.grid) is not None:
        for dim, places in zip(grid.dims, np.unravel_index(rows, grid.shape), strict=True):
            values = grid.coords[dim].values[places] if dim in grid.coords else places
            # A dimension may be called "row" itself.
            columns[f"pixel {dim}"] = values.tolist()
    return columns


def shown_columns(dataset: Dataset, names: Sequence[str]) -> dict[str, Column]:
    """Return the columns that --show names, by the headings that they get."""
    own = [dataset.id or "id", *(dataset.grid.dims if dataset.grid else ())]
    taken = TAKEN | set(map(folded, own))
    return {
        f"data {name}" if folded(name) in taken else name: dataset.column(name, "--show") for name in names
    }


def shown_cells(rows: Array, shown: dict[str, Column], executor: Executor) -> Columns:
    """Read the shown columns on some rows, as text, which is empty for an empty cell."""
    cells = {name: column.take(rows, executor) for name, column in shown.items()}
    return {name: ["" if cell is np.ma.masked else as_text(cell) for cell in cells[name]] for name in cells}

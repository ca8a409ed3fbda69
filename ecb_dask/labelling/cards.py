"""Rows as a person would recognise them. They are made ahead, so that showing one reads nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.cells import cell_genes, cell_pictures
from ecb_dask.labelling.findings import Findings
from ecb_dask.labelling.pictures import Picture
from ecb_dask.labelling.pixels import pixel_pictures
from ecb_dask.workflow.identifiers import Columns, row_identifiers, shown_cells, shown_columns
from ecb_dask.workflow.suggest import row_contents


@dataclass(frozen=True, eq=False)
class Card:
    row: int
    title: str
    contents: dict[str, str]
    pictures: list[Picture]
    reason: str = ""
    chances: dict[str, float] = field(default_factory=dict)


class CardMaker:
    def __init__(self, dataset: Dataset, show: Sequence[str], executor: Executor) -> None:
        self.dataset, self.shown, self.executor = dataset, shown_columns(dataset, show), executor

    def cards(self, reasons: dict[int, str], findings: Findings | None) -> list[Card]:
        """One for each row in `reasons`. Without `findings`, nothing on them tells the model's answers."""
        if not reasons:
            return []
        rows = np.array(list(reasons))
        names = row_identifiers(rows, self.dataset, self.executor)
        contents = self._contents(rows)
        pictures = self._pictures(rows, findings)
        return [
            Card(
                row,
                " · ".join(f"{name} {_short(cells[i])}" for name, cells in names.items()),
                {name: cells[i] for name, cells in contents.items()},
                pictures[i],
                reason,
                findings.chances(row) if findings else {},
            )
            for i, (row, reason) in enumerate(reasons.items())
        ]

    def _pictures(self, rows: Array, findings: Findings | None) -> list[list[Picture]]:
        if self.dataset.grid is not None:
            return pixel_pictures(self.dataset.rows, rows, findings, self.executor)
        if self.dataset.cell_matrices:
            return cell_pictures(self.dataset, rows, findings, self.executor)
        return [[] for _ in rows]

    def _contents(self, rows: Array) -> Columns:
        """Genes, or a pixel's picture, say more than the features that set a row apart."""
        genes = cell_genes(self.dataset, rows, self.executor) if self.dataset.cell_matrices else None
        if genes is None and self.dataset.grid is None:
            return row_contents(rows, self.dataset, self.shown, self.executor)
        return shown_cells(rows, self.shown, self.executor) | ({"top genes": genes} if genes else {})


def _short(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else as_text(value)

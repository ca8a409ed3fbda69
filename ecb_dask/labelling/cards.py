"""Rows as a person would recognise them. They are made ahead, so that showing one reads nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.values import as_text
from ecb_dask.kernels.draws import sample_members
from ecb_dask.labelling.cells import Cells
from ecb_dask.labelling.findings import Findings
from ecb_dask.labelling.pictures import Picture
from ecb_dask.labelling.pixels import pixel_pictures
from ecb_dask.plot.style import class_colours
from ecb_dask.workflow.identifiers import row_identifiers, shown_columns
from ecb_dask.workflow.suggest import row_contents

GREY = np.array([0.7, 0.72, 0.75])
UMAP_CELLS = 4000


@dataclass(frozen=True, eq=False)
class Card:
    row: int
    title: str
    contents: dict[str, str]
    pictures: list[Picture]
    reason: str = ""
    chances: dict[str, float] = field(default_factory=dict)
    colours: dict[str, str] = field(default_factory=dict)  # of the classes, in these pictures


class CardMaker:
    def __init__(self, dataset: Dataset, show: Sequence[str], executor: Executor) -> None:
        self.dataset, self.shown, self.executor = dataset, shown_columns(dataset, show), executor
        is_anndata = any(name.startswith("obs/") for name in dataset.columns)
        self.cells = Cells(dataset.path, executor) if is_anndata else None

    def cards(self, reasons: dict[int, str], findings: Findings | None) -> list[Card]:
        """One for each row in `reasons`. Without `findings`, nothing on them tells the model's answers."""
        if not reasons:
            return []
        rows = np.array(list(reasons))
        names = row_identifiers(rows, self.dataset, self.executor)
        genes = {"top genes": self.cells.top_genes(rows)} if self.cells and self.cells.genes else {}
        contents = (
            {} if genes and not self.shown else row_contents(rows, self.dataset, self.shown, self.executor)
        )
        pictures = self._pictures(rows, findings)
        return [
            Card(
                row,
                " · ".join(f"{name} {_short(cells[i])}" for name, cells in names.items()),
                {name: cells[i] for name, cells in (contents | genes).items()},
                pictures[i],
                reason,
                findings.chances(row) if findings else {},
                findings.colours if findings else {},
            )
            for i, (row, reason) in enumerate(reasons.items())
        ]

    def _pictures(self, rows: np.ndarray, findings: Findings | None) -> list[list[Picture]]:
        if self.dataset.grid is not None:
            fit = None if findings is None else (findings.fitted, findings.labels)
            return pixel_pictures(self.dataset.rows, rows, fit, self.executor)
        if self.cells is None:
            return [[] for _ in rows]
        if findings is None:
            return self.cells.pictures(
                rows, sample_members(0, "umap", self.dataset.rows.n_rows, UMAP_CELLS)[1], GREY
            )
        colours = class_colours(findings.labels.n_classes)[findings.sample.proba.argmax(axis=1)]
        return self.cells.pictures(rows, findings.sample.rows, colours)


def _short(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else as_text(value)

"""Rows as a person would recognise them. They are made ahead, so that showing one reads nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.cells import Bar, cell_genes
from ecb_dask.labelling.pictures import Picture, file_picture
from ecb_dask.labelling.pixels import Look, look_of, pixel_pictures
from ecb_dask.workflow.cells import gene_rows
from ecb_dask.workflow.embedding import root_of
from ecb_dask.workflow.identifiers import row_identifiers, shown_cells, shown_columns
from ecb_dask.workflow.suggest import row_contents

Facts: TypeAlias = dict[str, str | list[Bar]]  # by their headings


@dataclass(frozen=True, eq=False)
class Card:
    """Nothing on it tells the model's answers, apart from the `reason` for asking."""

    row: int
    title: str
    facts: Facts
    pictures: list[Picture]
    reason: str = ""

    @property
    def summary(self) -> str:
        """The facts in one line, with only the first few of any list."""
        return " · ".join(
            own if isinstance(own, str) else ", ".join(f"{name} {value}" for name, value, _ in own[:5])
            for own in self.facts.values()
        )


class CardMaker:
    def __init__(self, dataset: Dataset, show: Sequence[str], executor: Executor) -> None:
        """The embedded column is always shown, and first. A cell that is a picture's path shows as it."""
        self.dataset, self.root, self.executor = dataset, root_of(dataset), executor
        self.shown = shown_columns(dataset, [*filter(None, [dataset.embed]), *show])

    def cards(self, reasons: dict[int, str]) -> list[Card]:
        """One for each row in `reasons`."""
        if not reasons:
            return []
        rows = np.array(list(reasons))
        names = row_identifiers(rows, self.dataset, self.executor)
        facts = self._facts(rows)
        pixels = pixel_pictures(self.dataset.rows, rows, self._look, self.executor) if self._look else None
        cards = []
        for i, (row, reason) in enumerate(reasons.items()):
            own = {name: cells[i] for name, cells in facts.items()}
            files = {
                name: file_picture(cell, self.root) for name, cell in own.items() if isinstance(cell, str)
            }
            pictures = [pixels[i]] if pixels else list(filter(None, files.values()))
            title = " · ".join(f"{name} {_short(cells[i])}" for name, cells in names.items())
            cards.append(
                Card(row, title, {k: v for k, v in own.items() if not files.get(k)}, pictures, reason)
            )
        return cards

    @cached_property
    def _look(self) -> Look | None:
        return None if self.dataset.grid is None else look_of(self.dataset.rows, self.executor)

    @cached_property
    def _genes(self) -> Rows | None:
        return gene_rows(self.dataset)

    def _facts(self, rows: Array) -> dict[str, list]:
        """Genes, or a pixel's picture, say more than the features that set a row apart."""
        if self._genes is None and self.dataset.grid is None:
            return row_contents(rows, self.dataset, self.shown, self.executor)
        genes = {"top genes": cell_genes(self._genes, rows, self.executor)} if self._genes else {}
        return shown_cells(rows, self.shown, self.executor) | genes


def _short(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else as_text(value)

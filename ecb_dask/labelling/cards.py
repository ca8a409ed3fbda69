"""A card shows a row as a person would recognise it. Cards are made ahead, so showing one is instant."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array
from ecb_dask.labelling.genes import Bar, cell_genes
from ecb_dask.labelling.pictures import Picture, file_picture
from ecb_dask.labelling.pixels import PixelPictures
from ecb_dask.report.findings import short_identifiers
from ecb_dask.workflow.cells import gene_rows
from ecb_dask.workflow.embedding import root_of
from ecb_dask.workflow.identifiers import shown_cells, shown_columns
from ecb_dask.workflow.suggest import row_contents

Facts: TypeAlias = dict[str, str | list[Bar]]  # by their headings


@dataclass(frozen=True, eq=False)
class Card:
    """One row's content. Only the `reason` for asking may tell anything of the model's answers."""

    row: int
    title: str
    facts: Facts
    pictures: list[Picture]
    reason: str = ""

    @property
    def summary(self) -> str:
        """The facts in one line, with only the first five of any list."""
        return " · ".join(
            fact if isinstance(fact, str) else ", ".join(f"{name} {value}" for name, value, _ in fact[:5])
            for fact in self.facts.values()
        )


class CardMaker:
    """Reads the texts, pictures, genes or features that go on cards."""

    def __init__(self, dataset: Dataset, show: Sequence[str], executor: Executor) -> None:
        """The embedded column is always shown, and first. A cell that is a picture's path shows as it."""
        self.dataset, self.root, self.executor = dataset, root_of(dataset), executor
        self.shown = shown_columns(dataset, [*filter(None, [dataset.embed]), *show])

    def cards(self, reasons: dict[int, str]) -> list[Card]:
        """Make a card for each row in `reasons`, which says why the row is asked about."""
        if not reasons:
            return []
        rows = np.array(list(reasons))
        names = short_identifiers(rows, self.dataset, self.executor)
        facts = self._facts(rows)
        pixels = self._pixels.around(rows) if self._pixels else None
        cards = []
        for i, (row, reason) in enumerate(reasons.items()):
            row_facts = {name: cells[i] for name, cells in facts.items()}
            pictures = [pixels[i]] if pixels else []
            for name, cell in list(row_facts.items()):
                if isinstance(cell, str) and (picture := file_picture(cell, self.root)):
                    pictures.append(picture)
                    del row_facts[name]
            title = " · ".join(
                f"{name.removeprefix('pixel ')} {as_text(cells[i])}" for name, cells in names.items()
            )
            cards.append(Card(row, title, row_facts, pictures, reason))
        return cards

    @cached_property
    def _pixels(self) -> PixelPictures | None:
        return None if self.dataset.grid is None else PixelPictures(self.dataset, self.executor)

    @cached_property
    def _genes(self) -> Rows | None:
        return gene_rows(self.dataset)

    def _facts(self, rows: Array) -> dict[str, list]:
        """Read the shown columns, and a cell's top genes or a table row's most unusual features."""
        if self._genes is None and self.dataset.grid is None:
            return row_contents(rows, self.dataset, self.shown, self.executor)
        genes = {"top genes": cell_genes(self._genes, rows, self.executor)} if self._genes else {}
        return shown_cells(rows, self.shown, self.executor) | genes

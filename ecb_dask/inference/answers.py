"""What the graph says of the rows that it links, which is better than a model's guess at them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ecb_dask.blocks import Lazy, share
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.prediction import Predictor
from ecb_dask.models.stored import stored


@stored("answered-rows")
class AnsweredRows:
    rows: Array  # in order
    proba: Array

    def __sizeof__(self) -> int:
        """Report the arrays' size, so that Dask knows when to spill them."""
        return self.rows.nbytes + self.proba.nbytes


@stored("graph-answers")
class GraphAnswers:
    blocks: list[Lazy]  # of AnsweredRows
    bounds: Array  # of the data's rows that each covers
    complete: bool = False  # whether it is known that they answer every row

    @classmethod
    def of(cls, blocks: Sequence[AnsweredRows], n_rows: int) -> "GraphAnswers | None":
        """Join consecutive blocks that are in memory. Return None if there are none."""
        if not blocks:
            return None
        rows, proba = (np.concatenate([getattr(one, name) for one in blocks]) for name in ("rows", "proba"))
        return cls([share(AnsweredRows(rows, proba))], np.array([0, n_rows]))

    def covering(self, start: int, stop: int) -> list[Lazy]:
        return self.blocks[
            np.searchsorted(self.bounds, start, "right") - 1 : np.searchsorted(self.bounds, stop)
        ]


class Fitted(NamedTuple):
    """A model, with better answers for the rows that it was fitted on where there are any."""

    model: Predictor
    answers: GraphAnswers | None = None


def answers_within(blocks: Sequence[AnsweredRows], start: int, stop: int) -> tuple[Array, Array]:
    """Return the rows in `start:stop` that have an answer, counted from `start`, and their probabilities."""
    spans = [(block, slice(*np.searchsorted(block.rows, [start, stop]))) for block in blocks]
    rows = np.concatenate([block.rows[span] for block, span in spans])
    return rows - start, np.concatenate([block.proba[span] for block, span in spans])

"""`ecb evaluate`: a run's predictions against true labels, leaving out the rows whose labels were fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor, share, task
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.labels.classes import UNLABELLED, is_labelled
from ecb_dask.io.labels.sources import label_column, table_rows
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.kernels.arrays import Array
from ecb_dask.review.audit.area import pixel_hectares
from ecb_dask.review.audit.audits import Truth, as_names, proven_threshold
from ecb_dask.review.audit.population import FITTED, Answers, Result
from ecb_dask.review.audit.scores import Scores, count_pairs, score_pairs, score_table
from ecb_dask.review.audit.threshold import Threshold
from ecb_dask.workflow.run import Run


def result_of(run: Run, executor: Executor) -> Result:
    labels, bounds = run.model.labels_, run.predictions.bounds
    shared = share(run.predictions, "source"), share(labels.rows)
    parts = [task("answers", _answers, *shared, *span) for span in pairwise(bounds.tolist())]
    return Result(parts, bounds, labels, executor)


@dataclass
class Evaluation:
    """`truth` is in any form of --labels, and the last three are the flags that say how to read it."""

    run: Run
    dataset: Dataset
    truth: str
    executor: Executor
    unlabelled: Sequence[str] | None = None
    encoding: str | None = None
    table_column: str | None = None

    def scores(self) -> Scores:
        """Truth as long as the data is streamed."""
        grid, column = self.dataset.grid, label_column(self.truth, self.dataset)
        hectares = None if grid is None else pixel_hectares(grid)
        if column is None:
            return score_table(self.result, self._table(), hectares)
        shared = self.run.predictions, self.result.labels.rows, self._markers
        pairs = pd.concat(column.scan("evaluate", self.executor, _count_batch, shared), ignore_index=True)
        return score_pairs(self.result, pairs, self.truth, hectares)

    def threshold(self, max_error: float) -> Threshold:
        if label_column(self.truth, self.dataset) is not None:
            raise InputError(
                f"{self.truth} is no audit; --max-error needs a table from `ecb suggest --audit`"
            )
        return proven_threshold(self.result, self._table(), max_error)

    @cached_property
    def result(self) -> Result:
        return result_of(self.run, self.executor)

    @property
    def _markers(self) -> Any:
        return self.unlabelled or self.run.summary["inputs"]["unlabelled"] or UNLABELLED

    def _table(self) -> Truth:
        how = self._markers, self.encoding, self.executor, self.table_column
        rows, table = table_rows(self.truth, self.dataset, *how)
        return Truth.of(self.truth, rows, table.values, table.audit, self._markers)


def _answers(predictions: Predictions, fitted: Array, start: int, stop: int) -> Answers:
    codes, confidence = (predictions.read(name, start, stop) for name in ("label", "confidence"))
    return Answers.of(start, codes, confidence, fitted)


def _count_batch(values: Array, first_row: int, shared: tuple[Predictions, Array, Any]) -> pd.DataFrame:
    predictions, fitted, unlabelled = shared
    known = np.flatnonzero(is_labelled(values, unlabelled))
    guesses = predictions.read("label", first_row, first_row + len(values))[known] if len(known) else known
    guesses[np.isin(first_row + known, fitted)] = FITTED
    return count_pairs(as_names(np.asarray(values)[known]), guesses)

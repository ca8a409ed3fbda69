"""Scores a run's predictions against true labels, leaving out the rows whose labels were fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor, share, task
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.labels.classes import UNLABELLED, is_labelled
from ecb_dask.io.labels.sources import label_column, table_rows
from ecb_dask.io.locations import exists, locate
from ecb_dask.io.results.export import is_export
from ecb_dask.io.results.h5ad import KEY, obs_keys
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.values import folded, warn
from ecb_dask.kernels.arrays import Array
from ecb_dask.review.audit.area import pixel_hectares
from ecb_dask.review.audit.audits import Truth, as_names, check_unfitted, proven_threshold
from ecb_dask.review.audit.population import FITTED, Answers, Result
from ecb_dask.review.audit.scores import Scores, count_pairs, score_pairs, score_table
from ecb_dask.review.audit.tags import Draw
from ecb_dask.review.audit.threshold import Threshold
from ecb_dask.workflow.folder import PREDICTIONS
from ecb_dask.workflow.record.audits import file_of, note_truth, save_if_writable, truth_of
from ecb_dask.workflow.record.opening import stored_record
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.sources import source_name
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.same_data import Listing
from ecb_dask.workflow.weak import is_among

SURE_MISTAKES = 10  # where this many are expected, chance gives none less than once in 20,000 times


def result_of(run: Run, executor: Executor) -> Result:
    """Return a run's answers in the form that audits take."""
    labels, bounds = run.model.labels_, run.predictions.bounds
    shared = share(run.predictions, "source"), share(labels.rows)
    parts = [task("answers", _answers, *shared, *span) for span in pairwise(bounds.tolist())]
    return Result(parts, bounds, labels, executor)


@dataclass
class Evaluation:
    """A run, and the true labels to score it against.

    `truth` is in any form of --labels, and the next fields say how to read it. Without it, the truth is the
    run's latest audit of its present answers, for which no data is needed.
    """

    run: Run
    dataset: Dataset | None
    truth: str | None
    executor: Executor
    unlabelled: Sequence[str] | None = None
    encoding: str | None = None
    table_column: str | None = None
    record: Record = field(default_factory=lambda: Record("", read=False))

    @property
    def has_truth(self) -> bool:
        return bool(self.truth) or self._recorded_audit is not None

    def scores(self) -> Scores:
        """Return what `ecb evaluate --json` prints. A truth as long as the data is read in pieces."""
        grid = None if self.dataset is None else self.dataset.grid
        hectares = None if grid is None else pixel_hectares(grid)
        if (column := self._column()) is None:
            scores = score_table(self.result, truth := self._table(), hectares)
            if scores["audit"]["design"] is None:
                self._check_no_fitted_audit(truth)
            if truth.tags is None and scores["error"] == 0:
                self._check_no_copy(truth, scores["n_scored"])
            return scores
        shared = self.run.predictions, self.result.labels.rows, self._markers
        pairs = pd.concat(column.scan("evaluate", self.executor, _count_batch, shared), ignore_index=True)
        pairs["name"] = pairs["name"].map(self.record.present_name)
        return score_pairs(self.result, pairs, str(self.truth), hectares)

    def threshold(self, max_error: float) -> Threshold:
        """Return the least confidence at which the audit proves at most `max_error` wrong."""
        if self._column() is not None:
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

    def _column(self) -> Column | None:
        """Open the truth if it is as long as the data, and refuse it if the fit has seen it."""
        if not self.truth or self.dataset is None:
            return None
        column = label_column(self.truth, self.dataset)
        sources = self.run.summary["inputs"].get("weak", ())
        if is_among(self.truth, self.table_column, sources, self.dataset):
            raise InputError(
                f"the fit had {self.truth} as weak labels, so its error against that is unknown; draw rows"
                " to label with `ecb suggest --audit`"
            )
        check_unseen(self.truth, column, self.dataset, self.table_column)
        return column

    def _table(self) -> Truth:
        """Read the truth as a table. If it is an audit, the record keeps it."""
        if not self.truth:
            if self._recorded_audit is None:
                raise InputError(
                    f"{self.run.path} has no filled-in audit of its present answers; draw one with"
                    " `ecb suggest --audit`, or give it with --truth"
                )
            return self._recorded_audit
        truth = self._read(self.truth)
        if truth.tags is not None:
            note_truth(record := stored_record(self.run.folder), truth, locate(self.truth))
            save_if_writable(record)
        return truth

    def _read(self, file: str) -> Truth:
        assert self.dataset is not None
        how = self._markers, self.encoding, self.executor, self.table_column
        rows, table = table_rows(file, self.dataset, *how)
        truth = Truth.of(file, rows, table.values, table.audit, self._markers)
        return truth._replace(names=np.array([*map(self.record.present_name, truth.names)], object))

    @cached_property
    def _recorded_audit(self) -> Truth | None:
        """The latest audit of the present answers. One that is hardly begun gives way to an earlier one."""
        if not self.record.audits:
            return None
        record = stored_record(self.run.folder)
        valid = [name for name in record.audits if Draw.named(name).digest == self.result.population.digest]
        for name in valid if self.dataset else ():
            if (file := file_of(record, name)) and exists(file) and not file.lower().endswith(".json"):
                try:
                    note_truth(record, self._read(file), file)
                except InputError as error:
                    warn(f"The audit in {file} is passed over; give it with --truth. {error}")
        save_if_writable(record)
        filled = [name for name in valid if record.audits[name].answers]
        if not filled:
            return None
        half_done = [name for name in filled if 2 * len(record.audits[name].answers) >= Draw.named(name).n]
        return truth_of(record, (half_done or filled)[-1])

    def _check_no_copy(self, truth: Truth, n_scored: int) -> None:
        """Refuse a table that agrees with every answer, if the fit's held-out labels rule that out.

        Wrong labels also make a fit expect mistakes. The real truth differs from those; a copy repeats them.
        """
        labels, summary = self.result.labels, self.run.summary
        given = dict(zip(labels.rows.tolist(), as_names(labels.classes[labels.codes]), strict=True))
        repeats = [
            given[row] == name for row, name in zip(truth.rows, truth.names, strict=True) if row in given
        ]
        least = n_scored * (summary.get("fit", summary)["error_interval"] or [0])[0]
        if least >= SURE_MISTAKES and all(repeats) and (repeats or not given):
            raise InputError(
                f"{truth.source} looks like a copy of the run's answers: it agrees with all {n_scored:,}, of"
                f" which the fit expects {least:,.0f} or more to be wrong; draw rows to label with"
                " `ecb suggest --audit`"
            )

    def _check_no_fitted_audit(self, truth: Truth) -> None:
        """Refuse an audit that was partly fitted. Without its `audit` column, it is known by its rows."""
        for audit in self.record.audits.values():
            drawn = truth.rows[np.isin(truth.rows, list(audit.tags))]
            if 2 * len(drawn) > len(truth.rows):
                check_unfitted(self.result, drawn, truth.source)


def check_unseen(truth: str, column: Column | None, dataset: Dataset, table_column: str | None) -> None:
    """Refuse a truth that the fit had as a feature, or that is a model's own answers."""
    name, path = source_name(truth, dataset), locate(truth)
    features = {*dataset.features, *(dataset.encoding.names if dataset.encoding else ())}
    if name in dataset.columns:
        is_feature = not dataset.cell_matrices and name in features
        is_answer = name.removeprefix("obs/") in obs_keys(KEY)
    else:
        is_feature = column is not None and path in Listing(dataset.path).files and path != dataset.path
        is_feature = is_feature and Path(path).stem in {
            str(feature).partition("/")[0] for feature in features
        }
        is_answer = path.endswith(f"{PREDICTIONS}/label") or (
            folded(table_column or "label") == "label" and is_export(path)
        )
    if is_feature:
        chosen = "naming the other bands" if dataset.grid else f"'!{name}'"
        raise InputError(
            f"the fit had {truth} as a feature, so its error against that is unknown; fit again with"
            f" --features {chosen}"
        )
    if is_answer:
        raise InputError(
            f"{truth} holds a model's own answers, so the error against it is unknown; draw rows to label"
            " with `ecb suggest --audit`"
        )


def _answers(predictions: Predictions, fitted: Array, start: int, stop: int) -> Answers:
    codes, confidence = (predictions.read(name, start, stop) for name in ("label", "confidence"))
    return Answers.of(start, codes, confidence, fitted)


def _count_batch(values: Array, first_row: int, shared: tuple[Predictions, Array, Any]) -> pd.DataFrame:
    predictions, fitted, unlabelled = shared
    known = np.flatnonzero(is_labelled(values, unlabelled))
    guesses = predictions.read("label", first_row, first_row + len(values))[known] if len(known) else known
    guesses[np.isin(first_row + known, fitted)] = FITTED
    return count_pairs(as_names(np.asarray(values)[known]), guesses)

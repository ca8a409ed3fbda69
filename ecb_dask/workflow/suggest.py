"""Makes the table of `ecb suggest`, from a run or from data that has no labels yet."""

import csv
import io
import posixpath
import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.labels.classes import UNLABELLED
from ecb_dask.io.labels.sources import read_source
from ecb_dask.io.locations import exists, locate
from ecb_dask.io.results.export import as_cell
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels
from ecb_dask.review.audit import tags
from ecb_dask.review.audit.audits import draw_audit
from ecb_dask.review.features import telling_features
from ecb_dask.review.search import find_like, like_or_not
from ecb_dask.review.stratified import Reference
from ecb_dask.review.suggestions import suggest, suggest_at_random
from ecb_dask.workflow.embedding import embed
from ecb_dask.workflow.evaluate import result_of
from ecb_dask.workflow.folder import MARKER, RECORD, SUMMARY
from ecb_dask.workflow.identifiers import Columns, row_identifiers, shown_cells, shown_columns
from ecb_dask.workflow.record.audits import note_draw, save_if_writable
from ecb_dask.workflow.record.opening import stored_record
from ecb_dask.workflow.run import Run

FRAGILE_ID = re.compile(r"0\d+|\d{12,}|\d+[eE]\d+")
# What a terminal would obey, and what reorders the text around it. A file may keep tabs and line breaks.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
CONTROLS_IN_FILE = re.compile(rf"(?![\t\n]){CONTROLS.pattern}")
LONGEST_CELL = 32_000  # Excel spills a longer one into the next lines


def is_run(path: str) -> bool:
    """Tell whether a path is a run. Predictions count too, so that they are never taken for data."""
    with suppress(InputError):
        return Predictions(path, complete=False) is not None
    return any(exists(f"{locate(path)}/{name}") for name in (MARKER, SUMMARY, RECORD))


def keep_audit(run: Run, table: Columns, file: str | None) -> None:
    """Note a drawn audit in the record, so that the run finds `file` by itself once that is filled in."""
    record = stored_record(run.folder)
    note_draw(record, dict(zip(table["row"], table[tags.COLUMN], strict=True)), table.get("id"), file)
    save_if_writable(record)


def features_of(dataset: Dataset, run: Run | None, model: str | None, stages: Stages, scratch: str) -> Rows:
    """Return the rows to choose among. With no run to keep them, any vectors are made in `scratch`."""
    if run is not None:
        return run.with_sources(run.fitted_rows(dataset, stages.executor), dataset, stages.executor)
    return embed(dataset, scratch, model, stages).rows if dataset.embed else dataset.rows


def suggested_rows(
    rows: Rows, run: Run | None, n: int, at_random: bool, executor: Executor, seed: int
) -> tuple[Array, Columns]:
    """Return the rows that are most worth labelling, or random ones, and the reason for each."""
    if run is None:
        reference, labels = Reference.learn(rows, "auto", executor, seed), None
    else:
        reference, labels = Reference.of(run.model.model_), run.model.labels_
    found = (suggest_at_random if at_random else suggest)(rows, reference, labels, n, executor, seed)
    return found.rows, {"reason": found.reasons}


def labels_to_match(specs: Sequence[str], dataset: Dataset, like: str, encoding: str | None) -> Labels:
    """Read the labels for --like when there is no run. A later source corrects an earlier one."""
    given: dict[int, Any] = {}
    for spec in specs:
        source = read_source(spec, dataset, UNLABELLED, encoding, Executor.choose(in_memory=False), None)
        given |= dict(zip(source.rows.tolist(), source.values.tolist(), strict=True))
    rows = sorted(row for row, value in given.items() if value is not None)
    return like_or_not(np.array(rows, np.int64), np.array([given[row] for row in rows], object), like)


def rows_like(
    rows: Rows, labels: Labels, run: Run | None, like: str, n: int, executor: Executor, seed: int
) -> tuple[Array, Columns]:
    """Return the rows that are most like those of one class, and the reason for each."""
    fitted = {} if run is None else run.summary["parameters"]
    settings = Settings(seed=seed, **{name: fitted[name] for name in ("metric", "missing") if name in fitted})
    found = find_like(rows, labels, like, n, executor, settings, run and run.model.model_)
    return found, {"reason": [f"like {like}"] * len(found)}


def audit_rows(run: Run, n: int, stratified: bool, executor: Executor, seed: int) -> tuple[Array, Columns]:
    """Return the rows of an audit, and their reasons and tags. None of these shows the model's answers."""
    rows, design = draw_audit(result_of(run, executor), n, stratified, seed)
    reason = "drawn for an audit" if stratified else "drawn at random"
    return rows, {"reason": [reason] * len(rows), tags.COLUMN: design}


def row_contents(rows: Array, dataset: Dataset, shown: dict[str, Column], executor: Executor) -> Columns:
    """Return what a person labels the rows by: the `shown` columns, or else each row's unusual features."""
    if shown or dataset.embed:
        return shown_cells(rows, shown or shown_columns(dataset, [str(dataset.embed)]), executor)
    described = telling_features(dataset.rows, rows, executor)
    return {"features": described} if any(described) else {}


def table_to_fill(
    rows: Array, about: Columns, contents: Columns, dataset: Dataset, executor: Executor
) -> Columns:
    """Join the table's columns, with an empty `label`. An audit's tags, which no person reads, come last."""
    start = row_identifiers(rows, dataset, executor) | {"label": [""] * len(rows), "reason": about["reason"]}
    return start | contents | about


def by_file(table: Columns, dataset: Dataset) -> Columns:
    """Count rows that have no ids within their file, so the table holds when more files join the data."""
    if "id" in table or not dataset.shards:
        return table
    starts: dict[str, int] = {}
    for path, rows in dataset.shards:
        starts.setdefault(path, rows.start)
    paths, firsts = list(starts), list(starts.values())
    folder = posixpath.commonpath(map(posixpath.dirname, paths))
    names = [posixpath.normpath(path).removeprefix(f"{folder}/") for path in paths]
    places = [bisect_right(firsts, row) - 1 for row in table["row"]]
    rows_within = [row - firsts[place] for row, place in zip(table["row"], places, strict=True)]
    return {"file": [names[place] for place in places]} | table | {"row": rows_within}


def escaped(text: str, controls: re.Pattern[str] = CONTROLS) -> str:
    """Write out the control characters in a text, as Python does in a string literal."""
    return controls.sub(lambda found: ascii(found[0])[1:-1], text)


def as_csv(table: Columns, for_spreadsheet: bool) -> str:
    """Return a table as CSV that is safe for a terminal or a spreadsheet.

    A spreadsheet loses digits of some ids, so it gets those as `="007"`, which label tables read back.
    """
    controls = CONTROLS_IN_FILE if for_spreadsheet else CONTROLS

    def harmless(value: object) -> object:
        return as_cell(escaped(value, controls)[:LONGEST_CELL]) if isinstance(value, str) else value

    columns = {name: list(map(harmless, values)) for name, values in table.items()}
    if for_spreadsheet and "id" in table:  # They have to come back exactly.
        columns["id"] = [f'="{id}"' if FRAGILE_ID.fullmatch(str(id)) else as_cell(id) for id in table["id"]]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [map(harmless, columns), *zip(*columns.values(), strict=True)]
    )
    return text.getvalue()

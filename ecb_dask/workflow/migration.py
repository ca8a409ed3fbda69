"""Opens the run folders of versions 0.1.0 and 0.2.0.

They have no record. The fitted labels are in the model. The page kept its own in `labels.csv`, with copies of
the fitted ones, and its audits in `audit*.csv`. All of them go by row number. Version 0.1.0 also wrote no
checksums, of its summary or of the data.
"""

import json
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from ecb_dask.blocks import Executor, Rows, task
from ecb_dask.errors import InputError
from ecb_dask.estimators.classifier import ESTIMATES
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.data.columns import ArrayColumn
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.data.readers.formats import TABLES, reader_for
from ecb_dask.io.labels.sources import find_ids, read_source
from ecb_dask.io.labels.tables import id_text, read_table
from ecb_dask.io.locations import content_of, exists, locate
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels
from ecb_dask.review.audit.audits import Truth
from ecb_dask.workflow import files
from ecb_dask.workflow.folder import TABLE
from ecb_dask.workflow.record.audits import note_truth
from ecb_dask.workflow.record.follow import AFRESH, data_version, identify_new_rows
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.sources import Line, lines_of, source_name, take_source
from ecb_dask.workflow.record.state import OLD_PAGE, Identity
from ecb_dask.workflow.record.table import ANY_ROW, read_lines, table_path

if TYPE_CHECKING:
    from ecb_dask.workflow.run import Run

PAGE_INPUTS = "labelling.json"
PAGE_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(row,label(?:,group)?)\r?\n")
READING = ("features", "id", "encoding", "batch")
REPEATED_BLOCKS = 16  # that are predicted again, for a run with no checksum
ROUNDING, TIED_SHARE = 0.02, 0.005  # on another CPU, answers differ a little, and a few tied ones by more


def is_whole_summary(summary: dict[str, Any]) -> bool:
    """Tell whether a summary that has no checksum has every key that is read from it."""
    facts = {"key", "method", "classes", "label_counts", "class_counts", "stages", *ESTIMATES}
    data = {"data", "features", "id", "encoding", "fingerprint", "n_rows", "n_features"}
    return facts <= summary.keys() and {*data, "labels", "unlabelled"} <= set(summary["inputs"])


def name_batches(model: Any, summary: dict[str, Any]) -> None:
    """Give a model's batches their names, which version 0.2.0 kept only in the summary."""
    if hasattr(model, "batch_shifts_") and not model.batch_shifts_.names:
        names = tuple(batch["name"] for batch in summary.get("batches", ()))
        model.batch_shifts_ = replace(model.batch_shifts_, names=names)


def has_fitted_labels(record: Record, labels: Labels) -> bool:
    """Tell whether a model has the labels that stand, for a result that names no state of the record."""
    names = map(as_text, labels.classes[labels.codes].tolist())
    return record.names() == dict(zip(labels.rows.tolist(), names, strict=True))


def gets_answers_of(dataset: Dataset, estimator: Any, predictions: Predictions, executor: Executor) -> bool:
    """Tell whether a run's model still answers blocks from all over the data as it did.

    This recognises the data of a run that has no checksum of it.
    """
    bounds = dataset.rows.bounds.tolist()
    numbers = np.unique(np.linspace(0, len(bounds) - 2, REPEATED_BLOCKS).round().astype(int)).tolist()
    answers = predict_blocks(dataset.rows, estimator.model_, estimator.labels_, numbers)
    given = estimator.labels_.rows
    checks = [
        task("checksum", _same_answers, answer, bounds[number], predictions, given)
        for number, answer in zip(numbers, answers, strict=True)
    ]
    return all(executor.compute(checks))


def make_record(record: Record, run: "Run | None", data: str | None) -> None:
    """Fill an empty record from the folder's result and its page's files. `data` is where the data is now."""
    page = json.loads(content_of(f"{record.folder}/{PAGE_INPUTS}") or b"null")
    if run is not None:
        dataset = _fitted_data(record, run, data)
        _take_fitted(record, run, dataset, page is not None)
    elif page is not None and exists(table_path(record)):
        dataset = _data_of_page(record, page, data)
    else:
        return
    if page is not None:
        _take_page(record)
    if dataset is not None:
        identify_new_rows(record, dataset, Executor())
    elif run is not None:
        _identify_by_result(record, run)


def _same_answers(answer: Any, first_row: int, predictions: Predictions, given: Array) -> bool:
    rows = first_row + np.arange(len(answer.proba))
    now = np.column_stack([answer.proba, answer.novelty])
    then = np.column_stack([predictions.read(name, first_row, rows[-1] + 1) for name in ("proba", "novelty")])
    differs = ~np.isclose(now, then, rtol=0, atol=ROUNDING, equal_nan=True).all(axis=1)
    return bool(np.mean(differs & ~np.isin(rows, given)) <= TIED_SHARE)


def _fitted_data(record: Record, run: "Run", data: str | None) -> Dataset | None:
    """Note the run's data and flags in the record. Return the data, or None if it has changed or is gone."""
    summary, inputs = run.summary, run.summary["inputs"]
    dataset = None
    for path in dict.fromkeys([inputs["data"], locate(data or inputs["data"])]):
        with suppress(InputError):
            dataset = dataset or run.dataset(path)
    flags = {name: inputs.get(name) or None for name in (*READING, "unlabelled")}
    version = {"path": inputs["data"], "fingerprint": None, "features": inputs["features"], "names": None}
    record.stage("data", data=data_version(dataset) if dataset else version | {"id": inputs["id"]})
    record.remember(flags | {"data": record.data["path"], "method": summary["method"]}, summary["parameters"])
    return dataset


def _data_of_page(record: Record, page: dict[str, Any], data: str | None) -> Dataset:
    """Open the data of a page that was never fitted, which noted only the data's name and size."""
    path = locate(data) if data else str(PurePosixPath(record.folder).with_name(page["name"]))
    flags = {name: page[name] for name in READING}
    if PurePosixPath(path).name == page["name"] and (data or exists(path)):
        dataset = open_data(
            path, page["features"], page["id"], page["encoding"], labels=[page["batch"] or ""]
        )
        if dataset.rows.n_rows == page["n_rows"]:
            record.stage("data", data=data_version(dataset))
            record.remember(flags | {"data": path, "method": "ecb"}, {})
            return dataset
    raise InputError(
        f"the labels in {record.folder} are for {page['name']}, of {page['n_rows']:,} rows; give that to"
        f" `ecb label`, choose a new --out, or {AFRESH}"
    )


def _take_fitted(record: Record, run: "Run", dataset: Dataset | None, has_page: bool) -> None:
    """Record each fitted label under the last source that still has its row, or else the first source."""
    inputs, labels = run.summary["inputs"], run.model.labels_
    page_table = f"{run.summary.get('folder', run.path)}/{TABLE}" if has_page else None
    specs = [spec for spec in inputs["labels"] if spec != page_table]
    groups = [None] * len(labels.rows) if labels.groups is None else map("fitted {}".format, labels.groups)
    values = labels.classes[labels.codes].tolist()
    fitted = dict(zip(labels.rows.tolist(), map(Line, map(as_text, values), groups, values), strict=True))
    record.keys_for(labels.classes.tolist())
    sources, claimed = dict[str, tuple[dict[int, Line], str | None]](), set[int]()
    for spec in reversed(specs):
        lines, dtype = dict[int, Line](), None
        with suppress(InputError):
            if dataset is not None:
                read = read_source(spec, dataset, record.markers, inputs["encoding"], Executor(), None)
                lines, dtype = lines_of(read.rows, read.values, read.groups), read.dtype
                spec = source_name(spec, dataset)
            elif reader_for(spec) in TABLES and len(run.predictions.shape) == 1:
                lines = _lines_by_result(record, run, spec)
        for row in lines.keys() - claimed if page_table not in inputs["labels"] else ():
            if row in fitted and fitted[row].text != lines[row].text:  # The file has changed since.
                lines[row] = fitted[row]
            elif row not in fitted and lines[row].text is not None:
                del lines[row]
        sources, claimed = {spec: (lines, dtype)} | sources, claimed | lines.keys()
    if specs and page_table not in inputs["labels"]:
        next(iter(sources.values()))[0].update({row: fitted[row] for row in fitted.keys() - claimed})
    for name, (lines, dtype) in sources.items():
        take_source(record, name, lines, False, dtype)


def _lines_by_result(record: Record, run: "Run", path: str) -> dict[int, Line]:
    """Read a table's lines, by the numbers that their rows had when the data was fitted."""
    inputs = run.summary["inputs"]
    table = read_table(path, inputs["n_rows"], inputs["id"], record.markers, inputs["encoding"])
    rows = table.keys
    if table.by_id:
        ids = ArrayColumn("id", run.predictions.arrays["id"])
        rows = find_ids(table, Dataset(inputs["data"], Rows(inputs["n_rows"], 1), ids=ids), Executor())
    return lines_of(rows, table.values, table.groups)


def _take_page(record: Record) -> None:
    """Record the page's labels and audits. A label that a fitted source has too is a copy, and is skipped."""
    content = content_of(table_path(record)) or b""
    if header := PAGE_HEADER.match(content):
        record.stage("table", checksum=zlib.crc32(content), header=header[1].decode())
        lines = read_lines(record)
        for source in record.sources.values():
            copied = {
                row for row, label in source.labels.items() if row in lines and label.text == lines[row].text
            }
            lines = {row: line for row, line in lines.items() if row not in copied}
        take_source(record, OLD_PAGE, lines, False, None)
    # audit.csv, which is the latest, sorts after audit-001.csv.
    for name in sorted(filter(re.compile(r"audit(-\d{3})?\.csv").fullmatch, files.names_in(record.folder))):
        with suppress(InputError):  # a file of the user's own
            table = read_table(path := f"{record.folder}/{name}", ANY_ROW, unlabelled=record.markers)
            note_truth(record, Truth.of(path, table.keys, table.values, table.audit, record.markers), path)


def _identify_by_result(record: Record, run: "Run") -> None:
    """Identify the labelled rows without the data, by the ids that the predictions have."""
    rows, ids = sorted(record.standing), None
    with suppress(InputError, KeyError):
        ids = run.predictions.arrays["id"].oindex[rows].tolist()
    texts = [None] * len(rows) if ids is None else map(id_text, ids)
    record.identify({row: Identity(id, None) for row, id in zip(rows, texts, strict=True)})

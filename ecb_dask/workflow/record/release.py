"""Makes a record for a run folder of release 5e66449 or earlier, which has none.

Such a folder has the fitted labels in its model. The page kept its own in `labels.csv`, with copies of the
fitted ones, and its audits in `audit*.csv`. All of them go by row number.
"""

import json
import re
import warnings
import zlib
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from ecb_dask.blocks import Executor, Rows
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.columns import ArrayColumn
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.data.readers.formats import TABLES, reader_for
from ecb_dask.io.labels.sources import LabelSource, find_ids, read_source
from ecb_dask.io.labels.tables import id_text, read_table
from ecb_dask.io.locations import exists, locate
from ecb_dask.io.results.checksums import content_of
from ecb_dask.io.values import as_text
from ecb_dask.review.audit.audits import Truth
from ecb_dask.workflow import files
from ecb_dask.workflow.folder import SUMMARY, TABLE, RunFolder
from ecb_dask.workflow.record.audits import note_truth
from ecb_dask.workflow.record.follow import AFRESH, data_version, identify_new_rows
from ecb_dask.workflow.record.journal import Damaged
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.sources import Line, lines_of, source_name, take_source
from ecb_dask.workflow.record.state import OLD_PAGE, Identity
from ecb_dask.workflow.record.table import ANY_ROW, table_path
from ecb_dask.workflow.run import PredictFolder, Run

PAGE_INPUTS = "labelling.json"
PAGE_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(row,label(?:,group)?)\r?\n")
READING = ("features", "id", "encoding", "batch")


def stored_record(folder: RunFolder, data: str | None = None) -> Record:
    """The folder's record. One that is made from an earlier release's files is not saved yet.

    `data` is where the command at hand says that the data is.
    """
    if isinstance(folder, PredictFolder):
        return Record(folder.record_folder)
    fitted_on = fitted_order(folder)  # read first, since a fit saves the record before its result
    record = Record(folder.url)
    if 0 < record.order < fitted_on:
        raise Damaged(record.journal.url, "is older than the result, or cut short")
    if not record.order:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)  # They were shown when the files were first read.
            _migrate(record, folder, data)
    return record


def fitted_order(folder: RunFolder) -> int:
    """How far the record had come when the folder's result was fitted."""
    try:
        return int(Run(folder.url).summary["record"]["order"])
    except (InputError, KeyError):
        return 0


def _migrate(record: Record, folder: RunFolder, data: str | None) -> None:
    page = json.loads(content_of(f"{folder.url}/{PAGE_INPUTS}") or b"null")
    run = None
    with suppress(InputError):  # A damaged result is no reason to refuse the fit that mends it.
        if exists(folder.current(SUMMARY)) and (opened := Run(folder.url)).model is not None:
            run = opened
    if run is not None:
        dataset = _fitted_data(record, run, data)
        _take_fitted(record, run, dataset, page is not None)
    elif page is not None and exists(table_path(record)):
        dataset = _page_s_data(record, page, data)
    else:
        return
    if page is not None:
        _take_page(record)
    if dataset is not None:
        identify_new_rows(record, dataset, Executor())
    elif run is not None:
        _identify_by_result(record, run)


def _fitted_data(record: Record, run: Run, data: str | None) -> Dataset | None:
    """None if it has changed or is gone."""
    summary, inputs = run.summary, run.summary["inputs"]
    dataset = None
    for path in dict.fromkeys([inputs["data"], locate(data or inputs["data"])]):
        with suppress(InputError):
            moved = Run(run.path)
            moved.summary["inputs"] = inputs | {"data": path}
            dataset = dataset or moved.dataset()
    flags = {name: inputs.get(name) or None for name in (*READING, "unlabelled")}
    version = {"path": inputs["data"], "fingerprint": None, "features": inputs["features"], "names": None}
    record.stage("data", data=data_version(dataset) if dataset else version | {"id": inputs["id"]})
    record.remember(flags | {"data": record.data["path"]}, summary["method"], summary["parameters"], 0)
    return dataset


def _page_s_data(record: Record, page: dict[str, Any], data: str | None) -> Dataset:
    """The page noted only the data's name and size."""
    path = locate(data) if data else str(PurePosixPath(record.folder).with_name(page["name"]))
    flags = {name: page[name] for name in READING}
    if PurePosixPath(path).name == page["name"] and (data or exists(path)):
        dataset = open_data(
            path, page["features"], page["id"], page["encoding"], labels=[page["batch"] or ""]
        )
        if dataset.rows.n_rows == page["n_rows"]:
            record.stage("data", data=data_version(dataset))
            record.remember(flags | {"data": path}, "ecb", {}, 0)
            return dataset
    raise InputError(
        f"the labels in {record.folder} are for {page['name']}, of {page['n_rows']:,} rows; give that to"
        f" `ecb label`, choose a new --out, or {AFRESH}"
    )


def _take_fitted(record: Record, run: Run, dataset: Dataset | None, has_page: bool) -> None:
    """Each fitted label goes to the last source that still has its row, or else to the first source."""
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
                lines, dtype, spec = lines_of(read), read.dtype, source_name(spec, dataset)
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


def _lines_by_result(record: Record, run: Run, path: str) -> dict[int, Line]:
    """A table's lines, by the numbers that their rows had when the data was fitted."""
    inputs = run.summary["inputs"]
    table = read_table(path, inputs["n_rows"], inputs["id"], record.markers, inputs["encoding"])
    rows = table.keys
    if table.by_id:
        ids = ArrayColumn("id", run.predictions.arrays["id"])
        rows = find_ids(table, Dataset(inputs["data"], Rows(inputs["n_rows"], 1), ids=ids), Executor())
    return lines_of(LabelSource(rows, table.values, table.groups, True, None, None))


def _take_page(record: Record) -> None:
    """A line that a source of the fit has too is a copy of that, and so corrects nothing."""
    content = content_of(table_path(record)) or b""
    if header := PAGE_HEADER.match(content):
        record.stage("table", checksum=zlib.crc32(content), header=header[1].decode())
        table = read_table(table_path(record), ANY_ROW, unlabelled=record.markers)
        lines = lines_of(LabelSource(table.keys, table.values, table.groups, True, None, None))
        for source in record.sources.values():
            copied = {
                row for row, own in source.labels.items() if row in lines and own.text == lines[row].text
            }
            lines = {row: line for row, line in lines.items() if row not in copied}
        take_source(record, OLD_PAGE, lines, False, None)
    # audit.csv, which is the latest, sorts after audit-001.csv.
    for name in sorted(filter(re.compile(r"audit(-\d{3})?\.csv").fullmatch, files.names_in(record.folder))):
        with suppress(InputError):  # a file of the user's own
            table = read_table(path := f"{record.folder}/{name}", ANY_ROW, unlabelled=record.markers)
            note_truth(record, Truth.of(path, table.keys, table.values, table.audit, record.markers), path)


def _identify_by_result(record: Record, run: Run) -> None:
    """The predictions have the ids in the order that the labels' numbers are of."""
    rows, ids = sorted(record.standing), None
    with suppress(InputError, KeyError):
        ids = run.predictions.arrays["id"].oindex[rows].tolist()
    texts = [None] * len(rows) if ids is None else map(id_text, ids)
    record.identify({row: Identity(id, None) for row, id in zip(rows, texts, strict=True)})

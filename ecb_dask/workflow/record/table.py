"""`RUN/labels.csv`: the labels that stand, as a table that `--labels` takes and a person may edit.

The page starts it. The record knows the checksum of what it last wrote there, and so whether the table has
been edited. A table that the record did not write, or that was given other columns, is the user's own: it is
read as any other source is, and never written.
"""

import csv
import io
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from ecb_dask.errors import InputError
from ecb_dask.io.labels.tables import read_table
from ecb_dask.io.locations import content_of, exists
from ecb_dask.io.results.export import as_cell
from ecb_dask.io.values import as_text
from ecb_dask.workflow import files
from ecb_dask.workflow.folder import TABLE
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.sources import Line, lines_of, take_source
from ecb_dask.workflow.record.state import PAGE, Table

ANY_ROW = 2**62  # The data's present size says nothing of the rows that the table was written for.


def table_path(record: Record) -> str:
    return f"{record.folder}/{TABLE}"


def read_lines(record: Record) -> dict[int, Line]:
    """Read the table's labels, by the row numbers that it has."""
    table = read_table(table_path(record), ANY_ROW, unlabelled=record.markers)
    return lines_of(table.keys, table.values, table.groups)


def is_edited(record: Record) -> bool:
    """Tell whether the table differs from what the record last wrote or read there."""
    known = record.table.checksum if record.table else record.own_table
    content = None if known is None else content_of(table_path(record))
    return bool(content and zlib.crc32(content) != known)


def note_own_table(record: Record, wanted: bool) -> bool:
    """Tell whether a table of the user's is to be read: if it is `wanted`, or has been read before."""
    if record.table or not (wanted or record.own_table is not None):
        return False
    if not (content := content_of(table_path(record))):
        return False
    if zlib.crc32(content) != record.own_table:
        record.stage("own_table", checksum=zlib.crc32(content))
    return True


def take_edits(record: Record) -> dict[int, Any]:
    """Take in the edits of labelled rows, by the numbers that the table has for them.

    Return the labels that were added on other rows, which are for the data as it is now.
    """
    if record.table is None or not is_edited(record):
        return {}
    content = content_of(table_path(record)) or b""
    if _header_of(content) != record.table.header:
        record.stage("table", checksum=None, header="")
        _adopt(record)
        return {}
    # Labels that were saved after the table was written, just before a crash, cannot have been edited.
    unwritten = {row for row, label in record.standing.items() if label.order > record.table.order}
    record.stage("table", checksum=zlib.crc32(content), header=record.table.header)
    lines = dict.fromkeys(record.names(), Line(None, None, None)) | read_lines(record)
    added, edits, has_groups = {}, {}, ",group" in record.table.header
    for row, line in lines.items():
        key = None if line.text is None else record.keys.get(line.text, 0)
        if (label := record.standing.get(row)) is None:
            added[row] = line.value
        elif row not in unwritten and (label.key != key or (has_groups and label.group != line.group)):
            edits[row] = line.value
    record.give(PAGE, edits, {row: lines[row].group for row in edits})
    return {row: name for row, name in added.items() if name is not None}


def take_added(record: Record, added: dict[int, Any], n_rows: int, moved: bool) -> None:
    """Take in the labels that were added to the table, unless it is in doubt which rows they mean."""
    if added and (moved or max(added) >= n_rows):
        cause = "the data's order has changed too" if moved else f"the data has only {n_rows:,} rows"
        raise InputError(
            f"row {max(added)} was added to {table_path(record)}, but {cause}; give it in another file"
        )
    record.give(PAGE, added)


def is_written(record: Record) -> bool:
    """Tell whether the table has the record's latest labels."""
    return record.table is not None and record.table.order > record.labels_version


def save(record: Record, start: bool = False, added: Sequence[int] = ()) -> None:
    """Save the record, and bring its table up to date. With `start`, one is begun if the name is free.

    If the table `is_written` but for some `added` rows, their lines are appended, which is quick at any size.
    """
    if start and record.table is None and not exists(table_path(record)):
        content = render(record)  # noted first, or a crash could leave a table that looks like the user's
        record.stage("table", checksum=zlib.crc32(content), header=_header_of(content))
    record.save()
    if record.table is not None:
        # The labels are safe by now, and a table that could not be written is known to be behind.
        with suppress(OSError):
            _write(record, record.table, added)
            record.save()


def render(record: Record) -> bytes:
    """Return the content of the table."""
    rows = [row for row, label in record.standing.items() if label.key is not None and row >= 0]
    header = _columns(record, rows)
    return f"\ufeff{header}\n".encode() + _lines(record, rows, header)


def _write(record: Record, written: Table, added: Sequence[int]) -> None:
    path, header = table_path(record), written.header
    needed = _columns(record, added)
    fits = (",id" in needed or ",id" not in header) and (",group" in header or ",group" not in needed)
    if added and fits and len(record.standing) > len(added) and exists(path):
        with open(path, "ab") as file:
            file.write(lines := _lines(record, added, header))
        record.stage("table", checksum=zlib.crc32(lines, written.checksum), header=header)
    elif not is_edited(record):  # An edit that was made meanwhile is taken in by the next command.
        if (content := render(record)) != content_of(path):
            files.write(path, content)
        if zlib.crc32(content) != written.checksum or not is_written(record):
            record.stage("table", checksum=zlib.crc32(content), header=_header_of(content))


def _adopt(record: Record) -> None:
    """Make the table a source of its own. Its numbers are noted as written, in case the data has moved."""
    with suppress(InputError):  # It may have ids alone.
        known = {row: line for row, line in read_lines(record).items() if row in record.standing}
        take_source(record, table_path(record), known, True, None)


def _columns(record: Record, rows: Sequence[int]) -> str:
    has_ids = bool(rows) and all(map(record.id_of, rows))
    return "row,label" + ",id" * has_ids + ",group" * any(record.standing[row].group for row in rows)


def _lines(record: Record, rows: Iterable[int], header: str) -> bytes:
    names = {key: as_cell(as_text(class_.name)) for key, class_ in record.classes.items()}
    columns = [rows, [names[record.standing[row].key or 0] for row in rows]]
    if ",id" in header:
        columns.append([as_cell(record.id_of(row)) for row in rows])
    if ",group" in header:
        columns.append([as_cell(record.standing[row].group) for row in rows])
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue().encode()


def _header_of(content: bytes) -> str:
    """Return a table's column names joined by commas, however a spreadsheet has separated and quoted them."""
    line = content.partition(b"\n")[0].decode("utf-8-sig", "replace").strip()
    return line.replace('"', "").replace(";", ",").replace("\t", ",")

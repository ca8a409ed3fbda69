"""Label tables: `row,label` or `id,label`, with an optional `group`, as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.data.notation import THOUSANDS
from ecb_dask.io.data.readers.formats import TABLES, find_files, reader_for
from ecb_dask.io.data.readers.sheet import INDEX, Line, find_sheet
from ecb_dask.io.data.readers.workbook import UNCALCULATED
from ecb_dask.io.labels.classes import SEVERAL_LABELS, UNLABELLED, is_labelled
from ecb_dask.io.labels.records import as_table, json_table
from ecb_dask.io.labels.studio_exports import from_flat, is_flat
from ecb_dask.io.locations import open_file, reading
from ecb_dask.io.values import as_text, folded, some
from ecb_dask.kernels.arrays import Array

AXES = ("row", "col")
NOTES = ("group", "audit")  # optional columns of text
ROLES = {name: name for name in (*AXES, "id", "label", "file", *NOTES)} | {"barcode": "id", "column": "col"}
INDEXES = (INDEX, "obs_names", "__index_level_0__")  # what ids are called that have no name of their own
CELLXGENE = b"# Annotations generated on "
CELL_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", UNCALCULATED}

WHOLE = re.compile(r"(-?(?:0|[1-9]\d{0,17}))(?:[.,]00?|\.0{4,})?")  # three zeros may be thousands
SCIENTIFIC = re.compile(r"-?\d(?:\.(\d+))?[eE]([+-]\d\d)")  # as NumPy's savetxt writes
# As R, NumPy and pandas write whole numbers.
SPELLED_ID = re.compile(r"\d(?:\.\d{1,5})?e\+(?:0[5-9]|1[0-4])|\d\.\d{18}e\+(?:0\d|1[0-4])|[1-9]\d{0,14}\.0")
ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
PADDED = re.compile(r"[1-9]\d{14}0+")  # a spreadsheet keeps 15 digits
PROTECTED = re.compile(r"""'([=+\-@].*)|="([^"]*)\"""", re.DOTALL)  # two ways to keep a cell as text
ROUNDING_REMEDY = (
    "a spreadsheet has rounded it; import the ids again, into a column that is formatted as text"
)


@dataclass(frozen=True, eq=False)
class LabelTable:
    """A table's labels, with one entry for each row or id that has a label or a marker."""

    location: str
    by_id: bool
    keys: Array  # int64 row numbers, or ids as text
    values: Array  # objects: numbers or strings, and None where a marker takes a label back
    groups: Array | None  # text, or None where there is none
    audit: Array | None  # likewise: the design of the sample that `ecb suggest --audit` drew
    lines: Array
    label_column: str

    def unknown_id(self, entry: int) -> InputError:
        """Return the error for an entry whose id is not in the data."""
        key = self.keys[entry]
        remedy = ROUNDING_REMEDY if PADDED.fullmatch(key) else "ids must match exactly, leading zeros too"
        return _refusal(self.location, self.lines[entry], f"the id {key!r} is not in the data; {remedy}")


def read_table(
    location: str,
    n_rows: int,
    id_name: str | None = None,
    unlabelled: Any = UNLABELLED,
    encoding: str | None = None,
    label_column: str | None = None,
    grid: tuple[int, int] | None = None,
    shards: Sequence[tuple[str, range]] = (),
) -> LabelTable:
    """Read a table of labels for data with `n_rows` rows.

    `id_name` is what the data calls its ids, if it has any. They are then used in preference to row numbers.
    `grid` is an image's shape, and `shards` are the data's files with their rows.
    """
    label = {folded(label_column or "label"): "label"}
    roles = {folded(id_name or "id"): "id"} | label | ROLES | label  # the first name of a role is preferred
    with reading(location):
        header, lines = open_table(location, roles, encoding)
        places = _places(location, header, roles, id_name, grid)
        shape = grid if grid and "col" in places else (n_rows,)
        entries = list(_entries(location, lines, header, places, shape, shards))
    limits.LABELS.check(len(entries), location)
    numbers, keys, cells, groups, audit = np.array(entries, object).reshape(-1, 5).T
    kind = "id" if "id" in places else "row"
    is_index = kind == "id" and header[places["id"]] in INDEXES and id_name not in INDEXES
    if is_index and len(keys) and all(map(str.isdecimal, keys)):
        raise InputError(f"The first column of {location} may hold rows or ids; name it row (from 0) or id.")
    is_typed = reader_for(location) == "parquet"
    values = _without_markers(cells, unlabelled) if is_typed else label_values(cells, unlabelled)
    kept = _without_repeats(location, kind, numbers, keys, values, groups)
    keys = keys[kept] if kind == "id" else keys[kept].astype(np.int64)
    groups, audit = groups[kept] if "group" in places else None, audit[kept] if "audit" in places else None
    name = header[places["label"]]
    return LabelTable(location, kind == "id", keys, values[kept], groups, audit, numbers[kept], name)


def open_table(
    location: str, roles: dict[str, str], encoding: str | None
) -> tuple[list[str], Iterator[Line]]:
    """Return a table's header and its numbered lines. `roles` says what each known column name is for."""

    def is_header(cells: Sequence[str]) -> bool:
        found = {roles.get(folded(cell)) for cell in cells}
        return "label" in found and ("row" in found or "id" in found or cells[0] in ("", *INDEXES))

    if reader_for(location) != "parquet":
        with open_file(location, compression="infer") as file:
            limits.TABLE_BYTES.check(len(content := file.read(limits.TABLE_BYTES.most + 1)), location)
        if reader_for(location) == "json_lines":
            return json_table(location, roles, encoding)
        if content.startswith(CELLXGENE):
            return _annotations(content.decode(), roles)
        sheet = find_sheet(location, encoding, roles, is_header)
        if is_flat(sheet.names):
            records = [(number, dict(zip(sheet.names, line, strict=False))) for number, line in sheet.lines()]
            return as_table(location, from_flat(location, records, roles, keeps_id=True), roles)
        return sheet.names, sheet.lines()
    from ecb_dask.io.data.readers.parquet import ParquetTable

    table = ParquetTable(list(find_files(location, ())[1]), location)
    limits.LABELS.check(n_lines := int(table.bounds[-1]), location)
    names = [name for name in table.names if folded(name) in roles or name in INDEXES]
    names = names if is_header(["id", *names]) else table.names  # then they are only for a message
    if any(roles.get(folded(name)) == "label" for name in table.nested):
        raise InputError(f"{location} holds lists; {SEVERAL_LABELS}.")
    frames = (
        frame.astype(object).where(frame.notna(), None) for frame in table.frames(names, 0, n_lines, True)
    )
    return names, enumerate((cells for frame in frames for cells in frame.to_numpy()), 1)


def _annotations(text: str, roles: dict[str, str]) -> tuple[list[str], Iterator[Line]]:
    """Read cellxgene's file: comments, then each cell's annotations, with "unassigned" for no label."""
    lines = list(dropwhile(lambda line: line[1][0][:1] == "#", enumerate(csv.reader(text.splitlines()), 1)))
    names = lines[0][1][1:]
    header = ["id", *(["label"] if len(names) == 1 and folded(names[0]) not in roles else names)]
    return header, ((n, [None if cell == "unassigned" else cell for cell in cells]) for n, cells in lines[1:])


def _places(
    location: str, header: list[str], roles: dict[str, str], id_name: str | None, grid: tuple[int, int] | None
) -> dict[str, int]:
    """Find which columns hold the key (`id`, `row`, or `row` and `col`), the label and the group."""
    names = [folded(cell) for cell in header]
    if repeated := [name for name in roles if names.count(name) > 1 and (grid or roles[name] != "col")]:
        raise InputError(f"In {location}, several columns are named {repeated[0]!r}; keep one.")
    places = {role: names.index(name) for name, role in reversed(roles.items()) if name in names}
    indexes = [place for place, name in enumerate(names) if name in INDEXES]
    if indexes and places.keys().isdisjoint(["row", "id"]):
        places["id"] = indexes[0]
    if "label" not in places or places.keys().isdisjoint(["row", "id"]):
        raise InputError(
            f"{location} has no header that names the columns row,label or id,label, but starts with "
            f"{some(header, 12)}; name them so, or pick them with --id and --label-column."
            + (" A cube also takes x,y,label or lon,lat,label." if grid else "")
        )
    if id_name is None and "row" not in places:
        raise InputError(f"{location} labels by id, but the data has no ids; name their column with --id.")
    places.pop("row" if id_name and "id" in places else "id", None)
    if grid is None and places.pop("col", None) is not None and "row" in places:
        raise InputError(
            f"{location} labels pixels by row,col, but the data is no image; label by row alone."
        )
    return places


def _entries(
    location: str,
    lines: Iterator[Line],
    header: list[str],
    places: dict[str, int],
    shape: tuple[int, ...],
    shards: Sequence[tuple[str, range]],
) -> Iterator[tuple[Any, ...]]:
    """Yield the number, key, label and notes of each line with a label.

    `shape` is that of the data's rows.
    """
    doubts = []  # for each line, whether its row may be thousands or a number with three decimals
    for number, cells in lines:
        by_role = {role: cell_content(cells[place]) for role, place in places.items() if place < len(cells)}
        # Tables that were joined end to end repeat the header.
        if by_role.get("label") is None or all(
            str(by_role[role]).strip() == header[places[role]] for role in by_role
        ):
            continue
        try:
            if errors := CELL_ERRORS.intersection(map(str, by_role.values())):
                raise ValueError(
                    f"a formula has failed or has no saved value ({min(errors)}); type the value"
                )
            at = (_place(by_role.get(axis), size, axis) for axis, size in zip(AXES, shape, strict=False))
            if "id" in places:
                key: Any = _id(by_role.get("id"))
            elif shards and reader_for(name := str(by_role.get("file"))) in (*TABLES, "npy", "anndata"):
                key = (rows := _rows_of(name, shards))[_place(by_role.get("row"), len(rows), "row")]
            else:
                key = np.ravel_multi_index(tuple(at), shape).item()
        except ValueError as error:
            raise _refusal(location, number, str(error)) from None
        doubts.append("row" in places and re.fullmatch(r"\d+[.,]000", str(by_role["row"]).strip()))
        notes = (None if by_role.get(name) is None else as_text(by_role[name]).strip() for name in NOTES)
        yield number, key, by_role["label"], *notes
    if doubts and all(doubts):
        raise InputError(f"In {location}, the rows may be decimals or thousands; write only their digits.")


def _rows_of(file: str, shards: Sequence[tuple[str, range]]) -> range:
    """Return the data's rows that come from one of its files, within which a table's `row` then counts."""
    found = [(path, rows) for path, rows in shards if f"/{path}".endswith(f"/{file.strip()}")]
    if len(dict(found)) != 1:
        raise ValueError(f"{file!r} is not the name of one file of the data; give it as DATA too")
    return range(found[0][1].start, found[-1][1].stop)


def cell_content(cell: Any) -> Any:
    """Return a cell's value without what protected it from a spreadsheet, or None if it is empty."""
    if cell is None or cell != cell or not as_text(cell).strip():
        return None
    if isinstance(cell, int | float):
        return cell
    protected = PROTECTED.fullmatch(text := as_text(cell))
    return protected[1] or protected[2] or None if protected else text


def _place(cell: Any, count: int, axis: str) -> int:
    if cell is None:
        raise ValueError(f"the label has no {axis}; fill that in")
    text = as_text(cell).strip()
    if whole := re.fullmatch(r"([+-]?\d+)(?:[.,]00?)?", text):
        row = int(whole[1])
    elif isinstance(number := _number(text), int):
        row = number
    elif isinstance(cell, str) and THOUSANDS.fullmatch(text):
        row = int(re.sub(r"\D", "", text))
    else:
        raise ValueError(f"the {axis} {text!r} is not a plain whole number; write only its digits")
    if not 0 <= row < count:
        raise ValueError(f"{axis} {row} is out of range; the data's {axis}s count from 0 to {count - 1}")
    return row


def _id(cell: Any) -> str:
    if cell is None:
        raise ValueError("the label has no id; fill that in")
    text = id_text(cell)
    if ROUNDED.fullmatch(text) or (isinstance(cell, float) and abs(cell) > 2**53):
        raise ValueError(f"the id {str(cell)!r} has lost digits: {ROUNDING_REMEDY}")
    return text


def id_text(value: Any) -> str:
    """Return an id as text, which is the same for 100000, 100000.0 and 1e+05."""
    text = as_text(value).strip()
    return as_text(float(text)) if SPELLED_ID.fullmatch(text) else text


def label_values(cells: Array, unlabelled: Any) -> Array:
    """Turn cells of text into labels, with None for no label. They become numbers only if all of them can."""
    labelled = is_labelled(cells, unlabelled)
    texts = [as_text(cell) for cell in cells[labelled]]
    clean = {text: unicodedata.normalize("NFC", text.strip()) for text in set(texts)}
    meaning: dict[str, Any] = {text: _number(tidied) for text, tidied in clean.items()}
    if None in meaning.values():
        meaning = clean
    values = np.full(len(cells), None, object)
    values[labelled] = [meaning[text] for text in texts]
    return _without_markers(values, unlabelled)


def _without_markers(values: Array, unlabelled: Any) -> Array:
    return np.where(is_labelled(values, unlabelled), values, np.array(None))


def _number(text: str) -> int | float | None:
    """Return the number that a text spells, or None if that would lose something, as for 007 and 1.10."""
    if whole := WHOLE.fullmatch(text):
        return int(whole[1])
    if (written := SCIENTIFIC.fullmatch(text)) and len(written[1] or "") >= int(written[2]):
        return int(number) if (number := float(text)).is_integer() else number
    plain = re.fullmatch(r"-?\d+\.\d+", text) and repr(float(text)) == text
    return float(text) if plain or text.lower() == "nan" else None


def _without_repeats(
    location: str, kind: str, lines: Array, keys: Array, values: Array, groups: Array
) -> Array:
    """Return the positions of each key's first entry. Entries that disagree about a key are refused."""
    firsts: dict[Any, int] = {}
    for entry, key in enumerate(keys):
        first = firsts.setdefault(key, entry)
        for name, column in ("label", values), ("group", groups):
            if column[entry] != column[first]:
                remedy = ROUNDING_REMEDY if PADDED.fullmatch(str(key)) else "keep one"
                conflict = f"has the {name} {column[entry]!r}, but {column[first]!r} on line {lines[first]}"
                raise _refusal(location, lines[entry], f"{kind} {key!r} {conflict}; {remedy}")
    return np.fromiter(firsts.values(), np.int64)


def _refusal(location: str, line: int, cause: str) -> InputError:
    return InputError(f"On line {line} of {location}, {cause}.")

"""Label tables: `row,label` or `id,label`, with an optional `group`, as people and spreadsheets save them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.labels import sheets
from ecb_dask.io.labels.classes import UNLABELLED, is_labelled
from ecb_dask.io.locations import exists
from ecb_dask.io.values import as_text, folded
from ecb_dask.kernels.arrays import Array

TEXT = (".csv", ".tsv", ".txt", ".tab", ".csv.gz", ".tsv.gz")
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")

ROLES = {"row": "row", "id": "id", "barcode": "id", "label": "label", "group": "group"}
CELL_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", sheets.UNCALCULATED}

WHOLE = re.compile(r"(-?(?:0|[1-9]\d{0,17}))(?:[.,]00?)?")
SCIENTIFIC = re.compile(r"-?\d(?:\.(\d+))?[eE]([+-]\d\d)")  # as NumPy's savetxt writes
THOUSANDS = re.compile(r"(?!\d+[.,]000$)[1-9]\d{0,2}(?:[.,'’\s]\d{3})+")
ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
PADDED = re.compile(r"[1-9]\d{14}0+")  # a spreadsheet keeps 15 digits
PROTECTED = re.compile(r"""'([=+\-@].*)|="([^"]*)\"""", re.DOTALL)  # two ways to keep a cell as text
ROUNDING_REMEDY = (
    "a spreadsheet has rounded it; import the ids again, into a column that is formatted as text"
)


@dataclass(frozen=True, eq=False)
class LabelTable:
    """One entry for each row or id that the table gives a label or a marker."""

    location: str
    by_id: bool
    keys: Array  # int64 row numbers, or ids as text
    values: Array  # objects: numbers or strings, and None where a marker takes a label back
    groups: Array | None  # text, or None where there is none
    lines: Array

    def unknown_id(self, entry: int) -> InputError:
        key = self.keys[entry]
        remedy = ROUNDING_REMEDY if PADDED.fullmatch(key) else "ids must match exactly, leading zeros too"
        return _refusal(self.location, self.lines[entry], f"the id {key!r} is not in the data; {remedy}")


def is_table(location: str) -> bool:
    return location.lower().endswith(TEXT + WORKBOOKS + PARQUET + OTHER_WORKBOOKS)


def read_table(
    location: str,
    n_rows: int,
    id_name: str | None = None,
    unlabelled: Any = UNLABELLED,
    encoding: str | None = None,
) -> LabelTable:
    """`id_name` is what the data calls its ids, if it has any; they are then used in preference to rows."""
    if not exists(location):
        raise InputError(f"There is no label table at {location}; check the path.")
    roles = {folded(id_name or "id"): "id", **ROLES}
    try:
        lines = _lines(location, roles, encoding)
        first, header = next(lines, (0, ()))
        places = _places(location, first, header, roles, has_ids=id_name is not None)
        entries = list(_entries(location, lines, header, places, n_rows))
    except InputError:
        raise
    except (OSError, EOFError, BadZipFile, KeyError, ValueError, SyntaxError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{location} is damaged, or not what its suffix says ({cause}); save it again."
        ) from error
    limits.LABELS.check(len(entries), location)
    numbers, keys, cells, groups = np.array(entries, object).reshape(-1, 4).T
    # Parquet's columns have types of their own.
    values = (
        _without_markers(cells, unlabelled)
        if location.lower().endswith(PARQUET)
        else label_values(cells, unlabelled)
    )
    kept = _without_repeats(location, "id" if "id" in places else "row", numbers, keys, values, groups)
    return LabelTable(
        location,
        "id" in places,
        keys[kept] if "id" in places else keys[kept].astype(np.int64),
        values[kept],
        groups[kept] if "group" in places else None,
        numbers[kept].astype(np.int64),
    )


def _lines(location: str, roles: dict[str, str], encoding: str | None) -> Iterator[sheets.Line]:
    def is_header(cells: Sequence[Any]) -> bool:
        found = {roles.get(folded(cell)) for cell in cells}
        return "label" in found and ("row" in found or "id" in found)

    name = location.lower()
    if name.endswith(OTHER_WORKBOOKS):
        raise InputError(
            f"{location} is a kind of spreadsheet that cannot be read; save it as .xlsx or .csv."
        )
    if name.endswith(WORKBOOKS):
        return sheets.workbook_lines(location, is_header)
    if name.endswith(PARQUET):
        return sheets.parquet_lines(location, is_header, lambda column: folded(column) in roles)
    return sheets.text_lines(location, is_header, encoding)


def _places(
    location: str, line: int, header: Sequence[Any], roles: dict[str, str], has_ids: bool
) -> dict[str, int]:
    """Which columns hold the key (`row` or `id`), the label and the group."""
    if not header:
        raise InputError(f"{location} has no header that names the columns row,label or id,label; add one.")
    names = [folded(cell) for cell in header]
    if repeated := [name for name in roles if names.count(name) > 1]:
        raise _refusal(location, line, f"several columns are named {repeated[0]!r}; keep one")
    places = {role: names.index(name) for name, role in reversed(roles.items()) if name in names}
    if not has_ids and "row" not in places:
        raise InputError(f"{location} labels by id, but the data has no ids; name their column with --id.")
    places.pop("row" if has_ids and "id" in places else "id", None)
    return places


def _entries(
    location: str, lines: Iterator[sheets.Line], header: Sequence[Any], places: dict[str, int], n_rows: int
) -> Iterator[tuple[int, Any, Any, str | None]]:
    """The line, key, label and group of each line that has a label."""
    for number, cells in lines:
        if list(cells) == list(header):  # tables that were joined end to end
            continue
        own = {role: _content(cells[place]) for role, place in places.items() if place < len(cells)}
        if own.get("label") is None:
            continue
        try:
            if errors := CELL_ERRORS.intersection(map(str, own.values())):
                raise ValueError(
                    f"a formula has failed or has no saved value ({min(errors)}); type the value, as text"
                )
            key = _id(own.get("id")) if "id" in places else _row(own.get("row"), n_rows)
        except ValueError as error:
            raise _refusal(location, number, str(error)) from None
        group = own.get("group")
        yield number, key, own["label"], None if group is None else as_text(group).strip()


def _content(cell: Any) -> Any:
    """None for an empty cell."""
    if cell is None or cell != cell or not as_text(cell).strip():
        return None
    if isinstance(cell, int | float):
        return cell
    protected = PROTECTED.fullmatch(text := as_text(cell))
    return protected[1] or protected[2] or None if protected else text


def _row(cell: Any, n_rows: int) -> int:
    if cell is None:
        raise ValueError("the label has no row; fill that in")
    text = as_text(cell).strip()
    if whole := re.fullmatch(r"([+-]?\d+)(?:[.,]00?)?", text):
        row = int(whole[1])
    elif isinstance(number := _number(text), int):
        row = number
    elif isinstance(cell, str) and THOUSANDS.fullmatch(text):
        row = int(re.sub(r"\D", "", text))
    else:
        raise ValueError(f"the row {text!r} is not a plain whole number; write only its digits")
    if not 0 <= row < n_rows:
        raise ValueError(f"row {row} is out of range; the data's rows count from 0 to {n_rows - 1}")
    return row


def _id(cell: Any) -> str:
    if cell is None:
        raise ValueError("the label has no id; fill that in")
    text = as_text(cell).strip()
    if ROUNDED.fullmatch(text) or (isinstance(cell, float) and abs(cell) > 2**53):
        raise ValueError(f"the id {str(cell)!r} has lost digits: {ROUNDING_REMEDY}")
    return text


def label_values(cells: Array, unlabelled: Any) -> Array:
    """What cells of text mean, with None for no label. They are numbers only if all of them are."""
    labelled = is_labelled(cells, unlabelled)
    texts = [as_text(cell) for cell in cells[labelled]]
    clean = {text: unicodedata.normalize("NFC", text.strip()) for text in set(texts)}
    meaning: dict[str, Any] = {text: _number(own) for text, own in clean.items()}
    if None in meaning.values():
        # Near twins stay as they were written, so that the warning shows what to search for.
        spellings = Counter(map(folded, set(clean.values())))
        meaning = {text: own if spellings[folded(own)] == 1 else text for text, own in clean.items()}
    values = np.full(len(cells), None, object)
    values[labelled] = [meaning[text] for text in texts]
    return _without_markers(values, unlabelled)


def _without_markers(values: Array, unlabelled: Any) -> Array:
    return np.where(is_labelled(values, unlabelled), values, np.array(None))


def _number(text: str) -> int | float | None:
    """None unless the number says all that the text does, which 007 and 1.10 do not."""
    if whole := WHOLE.fullmatch(text):
        return int(whole[1])
    if (written := SCIENTIFIC.fullmatch(text)) and len(written[1] or "") >= int(written[2]):
        return int(number) if (number := float(text)).is_integer() else number
    plain = re.fullmatch(r"-?\d+\.\d+", text) and repr(float(text)) == text
    return float(text) if plain or text.lower() == "nan" else None


def _without_repeats(
    location: str, kind: str, lines: Array, keys: Array, values: Array, groups: Array
) -> Array:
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

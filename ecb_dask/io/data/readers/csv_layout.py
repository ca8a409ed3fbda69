"""How a CSV or TSV file is written, judged from its first lines."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.locations import open_file
from ecb_dask.io.values import folded, some

SAMPLE_LINES = 200
SEPARATORS = "\t;|, "
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
INDEX = "index"  # the name for a first column that has none, which is how pandas and R write row names


@dataclass(frozen=True)
class Layout:
    path: str
    encoding: str
    separator: str
    decimal: str
    skip: int  # lines above the first row
    names: list[str]
    has_index: bool

    def open(self) -> Any:
        return _open(self.path, self.encoding)


def find_layout(path: str, encoding: str | None, known: Collection[str]) -> Layout:
    """`known` are folded names that mark a line as the header."""
    encoding = "utf-8-sig" if (encoding or "utf8").lower().replace("-", "") == "utf8" else str(encoding)
    with _open(path, encoding) as file:
        lines = list(islice(file, SAMPLE_LINES))
    readings = {separator: _records(lines, separator) for separator in SEPARATORS}
    # Spaces come last, and commas next to last: they are common within cells.
    separator = max(SEPARATORS, key=lambda own: _regularity(readings[own]) * (0.5 if own == " " else 1))
    separator = separator if _regularity(readings[separator]) else ","
    records = readings[separator]
    if not records:
        raise InputError(f"{path} is empty; check that it was written whole.")
    width = _usual_width(records)
    usual = sorted(sum(map(bool, cells)) for _, _, cells in records)[len(records) // 2]
    first = next((i for i, (_, _, cells) in enumerate(records) if not _is_title(cells, width, usual)), 0)
    (start, end, header), body = records[first], [cells for _, _, cells in records[first + 1 :]]
    if body and _is_data(header, body[0], known):
        message = (
            f"{path} seems to have no header, so its columns are named 0, 1, ...; if it has, add a name."
        )
        warnings.warn(message, InputWarning, stacklevel=2)
        header, end = [str(i) for i in range(width)], start
    if len(header) == width - 1 and any(cells[width - 1 :] != [""] for cells in body):
        header = ["", *header]
    has_index = not header[0] or header[0] == "Unnamed: 0"
    names = [name or f"Unnamed: {i}" for i, name in enumerate(header + [""] * (width - len(header)))]
    names[0] = INDEX if has_index and INDEX not in names else names[0]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns of {path} are named {some(repeated)}; give each its own name.")
    return Layout(path, encoding, separator, _decimal(path, separator, body), end, names, has_index)


def _open(path: str, encoding: str) -> Any:
    return open_file(path, "rt", compression="infer", encoding=encoding)


def _records(lines: list[str], separator: str) -> list[tuple[int, int, list[str]]]:
    """Those that hold anything: the lines on which each starts and ends, and its cells."""
    text = (line.strip() if separator == " " else line for line in lines)
    reader, start, found = csv.reader(text, delimiter=separator, skipinitialspace=True), 0, []
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                found.append((start, reader.line_num, cells))
            start = reader.line_num
    except csv.Error:  # with the wrong separator, a wide line is one overlong cell
        return []
    return found


def _usual_width(records: list[tuple[int, int, list[str]]]) -> int:
    return Counter(len(cells) for _, _, cells in reversed(records)).most_common(1)[0][0]


def _regularity(records: list[tuple[int, int, list[str]]]) -> int:
    """How many records have the usual number of cells, if that is several."""
    width = _usual_width(records) if records else 0
    return sum(len(cells) == width for _, _, cells in records) if width > 1 else 0


def _is_title(cells: list[str], width: int, usually_filled: int) -> bool:
    """A title has too few cells, or is padded with empty ones. R's header is one cell short."""
    return len(cells) < width - 1 or sum(map(bool, cells)) < max(usually_filled / 2, min(usually_filled, 2))


def _is_data(line: list[str], below: list[str], known: Collection[str]) -> bool:
    """Whether a first line has numbers where the next has, other than pandas's default names 0, 1, ..."""
    numbers = [cell for cell in line if NUMBER.fullmatch(cell)]
    counting = len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
    if not numbers or counting or any(folded(cell) in known for cell in line if cell not in numbers):
        return False
    pairs = zip(line, below, strict=False)
    return all(bool(NUMBER.fullmatch(a)) == bool(NUMBER.fullmatch(b)) for a, b in pairs if a and b)


def _decimal(path: str, separator: str, body: list[list[str]]) -> str:
    commas = [cell for cells in body for cell in cells if DECIMAL_COMMA.fullmatch(cell)]
    if commas and separator != ";" and all(map(THOUSANDS.fullmatch, commas)):
        raise InputError(f"In {path}, {commas[0]!r} may be a decimal or thousands; write it with no comma.")
    return "," if commas else "."

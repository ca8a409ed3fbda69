"""Finds the separator, the header and the rows of a table of data or labels, as people save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeAlias

from ecb_dask.errors import InputError
from ecb_dask.io.data.notation import NO_NUMBER, decimal_mark
from ecb_dask.io.data.readers.workbook import WORKBOOKS, workbook_text
from ecb_dask.io.locations import open_file
from ecb_dask.io.values import folded

Line: TypeAlias = tuple[int, Sequence[Any]]  # its number, from 1, and its cells
IsHeader: TypeAlias = Callable[[Sequence[str]], bool]

SAMPLE_LINES = 200
YEARS, LONG_SCALE = set(range(1900, 2101)), 8  # fewer numbers may be in order by chance
SEPARATORS = "\t;|, "  # spaces come last, and commas next to last: they are common within cells
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
INDEX = "index"  # the name for a first column that has none, which is how pandas and R write row names
END = "\uffff"  # a line after the last, which a quote that is never closed swallows
DECORATION = r"```\w* *|\x1a|[|: ]*---[-: ]*\|[-|: ]*"  # a code fence, DOS's end mark, Markdown's rule

csv.field_size_limit(2**31 - 1)  # a polygon's outline is one cell


@dataclass(frozen=True)
class Sheet:
    """The layout of one file of delimited text, or of a workbook's table."""

    path: str
    encoding: str | None
    text: str | None  # a workbook's cells, as TSV
    separator: str
    decimal: str | None  # None if the first lines do not show it
    skip: int  # lines above the first row
    names: list[str]
    has_header: bool
    has_index: bool
    repeat: str | None  # the header's line, as tables that were joined end to end have it again

    def open(self) -> "Body":
        return Body(_open(self.path, self.encoding, self.text), self)

    def lines(self) -> Iterator[Line]:
        """Yield each row's line number and cells. A malformed line is refused."""
        width = len(self.names)
        with self.open() as file:
            blocks = map(io.StringIO, iter(lambda: file.read(2**20), ""))
            for number, cells in _split(chain(chain.from_iterable(blocks), [END]), self.separator):
                if cells == [END]:
                    return
                if cells[-1].endswith(END):
                    fault = "a quote is never closed"
                elif any(cell.strip() for cell in cells[width:]):
                    fault = f"it has {len(cells)} cells, but the header has {width}"
                elif len(cells) == 1 and any(cells[0].count(other) == width - 1 for other in ",;\t"):
                    fault = "it has another separator than the header"
                else:
                    yield number, cells
                    continue
                raise InputError(
                    f"Cannot read line {number} of {self.path}: {fault}; separate cells with "
                    f"{self.separator!r}, and put any that holds one in double quotes."
                )


class Body(io.TextIOBase):
    """A sheet's text, in which lines that are no rows are left empty, so the others keep their numbers."""

    def __init__(self, file: Any, sheet: Sheet) -> None:
        self.file, self.above = file, "".join("\n" for _ in islice(file, sheet.skip))
        mark = re.escape(sheet.separator.strip(" ") or '""')
        self.empty = re.compile(rf'\n *(?:{mark}|"")(?:{mark}|""|[ \t])*$', re.MULTILINE)
        repeat = "" if sheet.repeat is None else f"|\ufeff?{re.escape(sheet.repeat)}"
        self.other = re.compile(rf"(\n(?:{DECORATION}{repeat})$)", re.MULTILINE)
        self.quotes, self.after_empty = 0, False
        self.has_gap = False  # whether a line of separators lay above a row

    def read(self, size: int | None = -1) -> str:
        """Read about `size` characters, up to the end of a line."""
        parts = self.empty.split("\n" + self.file.read(size) + self.file.readline())
        self.has_gap |= any(map(str.strip, parts if self.after_empty else parts[1:]))
        self.after_empty |= len(parts) > 1
        kept, self.above = [self.above], ""
        for i, part in enumerate(self.other.split("\n".join(parts))):
            kept.append(part if i % 2 == 0 or self.quotes % 2 else "\n")  # in a quoted cell, it is text
            self.quotes += part.count('"')
        return "".join(kept)[1:]

    def close(self) -> None:
        self.file.close()


def find_sheet(
    path: str, encoding: str | None, known: Collection[str], is_header: IsHeader = lambda _: False
) -> Sheet:
    """Work out a file's layout from its first lines.

    `known` are the column names that are expected, as `folded` gives them. `is_header` recognises a header
    beyond doubt.
    """
    text = workbook_text(path, known, is_header) if path.lower().endswith(WORKBOOKS) else None
    with _open(path, encoding, text) as file:
        sample = [
            "\n" if re.fullmatch(DECORATION, line.rstrip()) else line for line in islice(file, SAMPLE_LINES)
        ]
    separator, top = _separator(sample, SEPARATORS if text is None else "\t", is_header)
    records = _split(sample[top or 0 :], separator, top or 0)
    lines = [(number, [cell.strip() for cell in cells]) for number, cells in records]
    if not lines:
        raise InputError(f"{path} is empty; check that it was written whole.")
    width = _usual_width(lines)[0]
    first, has_header = (0, True) if top is not None else _first_line(path, lines, known, is_header)
    skip = lines[first][0] - 1
    header, body = list(lines[first][1]), [cells for _, cells in lines[first + has_header :]]
    if has_header:
        skip += 1 + "".join(header).count("\n")
    else:
        header = [str(i) for i in range(width)]
    if header[0] == "#" and separator == " " and len(header) != width:  # NumPy's savetxt
        del header[0]
    elif folded(header[0].removeprefix("#")) in known:
        header[0] = header[0].removeprefix("#").strip()
    quoted = sample[lines[-1][0] - 1].startswith('"')
    may_shift = top is None or quoted or separator in "\t "  # or else a comma in a label is more likely
    if len(header) == width - 1 and _has_row_names(path, header, body, quoted, may_shift):
        header = ["", *header]
    if has_header and top is None and _are_units(body):
        raise InputError(
            f"Line {lines[first + 1][0]} of {path} seems to hold units or names; keep one header."
        )
    if top is None:
        header += [""] * (width - len(header))
    has_index = header[0] in ("", "Unnamed: 0")
    names = [name or f"Unnamed: {i}" for i, name in enumerate(header)]
    names[0] = INDEX if has_index and INDEX not in names else names[0]
    decimal = "." if text or top is not None else decimal_mark(path, body, separator)
    # A row may read as a header does, if that is all numbers or the table all words.
    is_distinct = has_header and len(_numbers(lines[first][1])) < len(_numbers(lines[-1][1]))
    repeat = sample[skip - 1].strip("\ufeff\n") if is_distinct else None
    return Sheet(path, encoding, text, separator, decimal, skip, names, has_header, has_index, repeat)


def _open(path: str, encoding: str | None, text: str | None) -> Any:
    if text is not None:
        return io.StringIO(text)
    return open_file(path, "rt", compression="infer", encoding=encoding or "utf-8")


def _split(text: Iterable[str], separator: str, skipped: int = 0) -> Iterator[Line]:
    """Yield the number and the cells of each line that holds anything."""
    text = (line.removeprefix("\ufeff").strip(" \t\n" if separator == " " else "") for line in text)
    reader, number = csv.reader(text, delimiter=separator, skipinitialspace=True), skipped + 1
    for cells in reader:
        if any(map(str.strip, cells)):
            yield number, cells
        number = skipped + reader.line_num + 1


def _separator(sample: list[str], choices: str, is_header: IsHeader) -> tuple[str, int | None]:
    """Return the separator that gives a sure header, and that header's line.

    If there is none, return the one that gives most lines one width, and None.
    """
    scores = {",": 0.0}
    for separator in choices:
        for place, line in enumerate(sample):
            if any(is_header(cells) for _, cells in _split([line], separator)):
                return separator, place
        width, count = _usual_width(list(_split(sample, separator)))
        if width > 1:
            scores.pop(separator, None)
            scores[separator] = count / 2 if separator == " " else count
    return max(scores, key=scores.__getitem__), None


def _usual_width(lines: Sequence[Line]) -> tuple[int, int]:
    """Return the commonest number of cells, and how many lines have it."""
    return Counter(len(cells) for _, cells in reversed(lines)).most_common(1)[0] if lines else (0, 0)


def _first_line(
    path: str, lines: Sequence[Line], known: Collection[str], is_header: IsHeader
) -> tuple[int, bool]:
    """Return the position of the first line below any title, and whether it is a header."""
    rows, width = [cells for _, cells in lines], _usual_width(lines)[0]
    usual = sorted(sum(map(bool, cells)) for cells in rows)[len(rows) // 2]
    first = next((i for i, cells in enumerate(rows) if not _is_title(cells, width, usual, is_header)), 0)
    # A note may be as wide as a header, but then another line names the columns of numbers.
    plain = next((i for i, cells in enumerate(rows) if len(cells) >= width and cells[0][:1] != "#"), 0)
    above_numbers = [a for a, b in zip(rows[plain], rows[-1], strict=False) if NUMBER.fullmatch(b)]
    if above_numbers and all(cell[:1].isalpha() and cell not in NO_NUMBER for cell in above_numbers):
        first = first if folded(rows[first][0].lstrip("#")) in known else max(first, plain)
    if not _is_data(rows[first], rows[first + 1 :] or rows[first:], known):
        return first, True
    # With no header, what looked like a padded title may be a row with many empty cells.
    full = rows[first]
    while first and len(rows[first - 1]) == width and _are_alike(rows[first - 1], full):
        first -= 1
        if not any(map(NUMBER.fullmatch, rows[first])):
            raise InputError(f"Line {lines[first][0]} of {path} may be a title or a row; add a header.")
    return first, False


def _is_title(cells: Sequence[str], width: int, usually_filled: int, is_header: IsHeader) -> bool:
    """Tell whether a line has too few cells, or is padded with empty ones. R's header is one cell short."""
    if width == 2 and (not cells[0] or is_header(["id", *cells])):  # one column beside row names
        return False
    return len(cells) < width - 1 or sum(map(bool, cells)) < max(usually_filled / 2, min(usually_filled, 2))


def _is_data(line: Sequence[str], below: Sequence[Sequence[str]], known: Collection[str]) -> bool:
    """Tell whether a first line is a row: it has numbers where the next has, or categories that recur."""
    if any(folded(cell) in known for cell in line if not NUMBER.fullmatch(cell)):
        return False
    if _numbers(line):
        return not _is_scale(line, below) and _are_alike(line, below[0])
    columns = [
        set(column) - {""} for column in zip(*(cells for cells in below if cells != line), strict=False)
    ]
    return all(map(set.__contains__, columns, line)) and any(len(column) > 1 for column in columns)


def _numbers(line: Sequence[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in line if NUMBER.fullmatch(cell)]


def _is_scale(line: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether a line's numbers are column names: 0, 1, ..., or years or wavelengths unlike the rows."""
    numbers, next_ = _numbers(line), _numbers(below[0])
    if len(numbers) > 1 and list(filter(NUMBER.fullmatch, line)) == list(map(str, range(len(numbers)))):
        return True
    columns = zip(numbers, *(row for row in map(_numbers, below) if len(row) == len(numbers)), strict=True)
    are_far = (
        max(min(rest) - top, top - max(rest)) > max(rest) - min(rest) for top, *rest in columns if rest
    )
    return (
        len(numbers) > 1
        and _are_in_order(numbers)
        and (
            (YEARS.issuperset(numbers) and YEARS.isdisjoint(next_))
            or (len(numbers) >= LONG_SCALE and not _are_in_order(next_))
            or (len(below) >= LONG_SCALE and sum(are_far) == len(numbers))
        )
    )


def _are_in_order(numbers: list[float]) -> bool:
    rising = sorted(set(numbers))
    return numbers in (rising, rising[::-1])


def _are_alike(line: Sequence[str], other: Sequence[str]) -> bool:
    missing = [""] if _may_be_names(line) else NO_NUMBER
    pairs = [pair for pair in zip(line, other, strict=False) if set(pair).isdisjoint(missing)]
    return all(bool(NUMBER.fullmatch(a)) == bool(NUMBER.fullmatch(b)) for a, b in pairs)


def _may_be_names(line: Sequence[str]) -> bool:
    """Tell whether a line's numbers are in order, as years are, or wavelengths after a column's name."""
    numbers = _numbers(line)
    return _are_in_order(numbers) and (all(map(float.is_integer, numbers)) or not NUMBER.fullmatch(line[0]))


def _has_row_names(
    path: str, header: list[str], body: list[list[str]], quoted: bool, may_shift: bool
) -> bool:
    """Tell whether a header is one cell short because R writes no name above its row names.

    The other reason would be that the rows end in a separator. If it could be either, the file is refused.
    """
    first, second = ([cells[i] for cells in body if len(cells) > i] for i in (0, 1))
    key = folded(header[0])
    fits = key not in ("id", "row") or (_are_keys(second) and (key == "id" or second[0].isdecimal()))
    if any(any(cells[len(header) :]) for cells in body):
        if not may_shift or (_are_keys(first) and (quoted or fits or key == "row")):
            return may_shift
    elif not (_are_keys(first) and fits and (quoted or first[0].isdecimal())):
        return False
    raise InputError(f"The header of {path} is one cell shorter than its rows; give every column a name.")


def _are_keys(column: Sequence[str]) -> bool:
    return len(set(column)) == len(column) > 0 and not re.fullmatch(r"-?\d+[.,]\d+", column[0])


def _are_units(body: Sequence[Sequence[str]]) -> bool:
    """Tell whether the first row has no number, and has text above what are columns of numbers."""
    columns = zip(*body, strict=False) if len(body) > 3 and not _numbers(body[0]) else ()
    above = [top for top, *rest in columns if all(map(NUMBER.fullmatch, rest))]
    return sum(top not in NO_NUMBER for top in above) > 1 or ("-" in above and not body[0][0])

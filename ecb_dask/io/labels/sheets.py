"""The cells of a small CSV, TSV, xlsx or Parquet file, as a spreadsheet shows them."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.locations import open_file, require
from ecb_dask.io.values import some

Line: TypeAlias = tuple[int, Sequence[Any]]  # its number, from 1, and its cells
IsHeader: TypeAlias = Callable[[Sequence[Any]], bool]

SEPARATORS = ",;\t|"
TITLE_LINES = 100  # the most that may stand above the header
UNCALCULATED = "#FORMULA!"  # stands for a formula whose value was never saved


def text_lines(location: str, is_header: IsHeader, encoding: str | None) -> Iterator[Line]:
    """The header and the lines below it. The separator is the one with which there is a header."""
    try:
        with open_file(location, compression="infer") as file:
            content = file.read(limits.TABLE_BYTES.most + 1)
        limits.TABLE_BYTES.check(len(content), location)
        lines = io.StringIO(
            content.decode(encoding or "utf-8").removeprefix("\ufeff"), newline=""
        ).readlines()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{location} cannot be read as {encoding or 'UTF-8'} text ({error}); save it as UTF-8, "
            "or name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None
    for skipped, line in enumerate(lines[:TITLE_LINES]):
        for separator in SEPARATORS:
            if is_header(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))):
                yield from _records(location, lines, skipped, separator)
                return


def workbook_lines(location: str, is_header: IsHeader) -> Iterator[Line]:
    """Those of the one sheet that has a header."""
    openpyxl = require("openpyxl", "formats")
    with open_file(location) as file:
        limits.TABLE_BYTES.check(sum(part.file_size for part in zipfile.ZipFile(file).infolist()), location)
        book = openpyxl.load_workbook(file)
        headers = {
            sheet.title: numbers[0]
            for sheet in book.worksheets
            if (
                numbers := [
                    n for n, cells in enumerate(islice(sheet.values, TITLE_LINES), 1) if is_header(cells)
                ]
            )
        }
        if len(headers) > 1:
            raise InputError(
                f"The sheets {some(list(headers))} of {location} all hold labels; keep just one."
            )
        for title, first in headers.items():
            sheet = book[title]
            if formulas := [cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]:
                calculated = openpyxl.load_workbook(file, data_only=True)[title]
                for cell in formulas:
                    saved = calculated[cell.coordinate]
                    cell.value = (
                        UNCALCULATED if saved.value is None and saved.data_type == "n" else saved.value
                    )
            _fill_merged_rows(sheet)
            yield from enumerate(sheet.iter_rows(min_row=first, values_only=True), first)


def parquet_lines(location: str, is_header: IsHeader, wanted: Callable[[str], bool]) -> Iterator[Line]:
    """Only the `wanted` columns. The header is line 0, so that the first record is line 1."""
    parquet = require("pyarrow.parquet", "formats")
    with open_file(location) as file:
        table = parquet.ParquetFile(file)
        names = [name for name in table.schema_arrow.names if wanted(name)]
        if is_header(names):
            limits.LABELS.check(table.metadata.num_rows, location)
            columns = table.read(names).columns
            yield 0, names
            yield from enumerate(zip(*(column.to_pylist() for column in columns), strict=True), 1)


def _records(location: str, lines: list[str], skipped: int, separator: str) -> Iterator[Line]:
    # A quote that is never closed would swallow the rest of the file; the added line shows that it did.
    reader = csv.reader([*lines[skipped:], "\n"], delimiter=separator, skipinitialspace=True)
    number, width = skipped + 1, None
    try:
        for cells in reader:
            if cells and skipped + reader.line_num > len(lines):
                raise csv.Error("a quote is never closed")
            width = width or len(cells)
            if any(cell.strip() for cell in cells[width:]):
                raise csv.Error(f"it has {len(cells)} cells, but the header has {width}")
            if len(cells) == 1 and any(cells[0].count(other) == width - 1 for other in ",;\t"):
                raise csv.Error("it has another separator than the header")
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {number} of {location}: {error}; "
            f"separate cells with {separator!r}, and put any that holds one in double quotes."
        ) from None


def _fill_merged_rows(sheet: Any) -> None:
    """A cell that is merged downwards shows its value on all those rows, but only the first holds it."""
    for merged in list(sheet.merged_cells.ranges):
        sheet.unmerge_cells(merged.coord)
        for row in range(merged.min_row + 1, merged.max_row + 1):
            sheet.cell(row, merged.min_col).value = merged.start_cell.value

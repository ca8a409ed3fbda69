"""Reads an Excel workbook's table as text. Only cells that hold something cost time and memory."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Collection, Sequence
from typing import Any

from ecb_dask.errors import InputError
from ecb_dask.io import limits
from ecb_dask.io.locations import open_file, require
from ecb_dask.io.values import folded, some

WORKBOOKS = (".xlsx", ".xlsm")
UNCALCULATED = "#FORMULA!"  # stands for a formula whose value was never saved
MOST_ROWS = 2**20
MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')


def workbook_text(path: str, known: Collection[str], is_header: Callable[[Sequence[str]], bool]) -> str:
    """Return as TSV the one sheet with a sure header, or else with a `known` name, or else with anything."""
    load = require("openpyxl").load_workbook
    with open_file(path) as file:
        limits.TABLE_BYTES.check(sum(part.file_size for part in zipfile.ZipFile(file).infolist()), path)
        written, saved = (load(file, read_only=True, data_only=as_values) for as_values in (False, True))
        sheets = {sheet.title: _rows(path, sheet, saved[sheet.title]) for sheet in written.worksheets}
    tests: list[Callable[[Any], bool]] = [
        is_header,
        lambda row: any(folded(cell) in known for cell in row),
        any,
    ]
    found = ([title for title, rows in sheets.items() if any(map(test, rows.values()))] for test in tests)
    titles = next(filter(None, found), [])
    if len(titles) > 1:
        raise InputError(f"The sheets {some(titles)} of {path} all hold a table; keep just one.")
    rows, text = sheets[titles[0]] if titles else {}, io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(rows.get(number, ()) for number in range(1, max(rows, default=0) + 1))
    return text.getvalue()


def _rows(path: str, written: Any, saved: Any) -> dict[int, list[str]]:
    """Return a sheet's rows by their numbers, without the empty rows and columns."""
    cells: dict[tuple[int, int], str] = {}
    for sheet in written, saved:
        sheet.reset_dimensions()  # or one formatted cell far away makes every row that long
        for cell in (cell for row in sheet.iter_rows(max_row=MOST_ROWS) for cell in row):
            if cell.value is not None or cell.data_type == "str":
                text = UNCALCULATED if cell.data_type == "f" else "" if cell.value is None else cell.value
                cells[cell.row, cell.column] = str(text)
    numbers, columns = (sorted({place[axis] for place in cells}) for axis in (0, 1))
    limits.TABLE_BYTES.check(10 * len(numbers) * len(columns), path)
    # A cell that is merged downwards shows its value on all those rows, but only the first holds it.
    for letters, top, bottom in MERGED_DOWN.findall(written._get_source().read()):
        column = require("openpyxl.utils").column_index_from_string(letters.decode())
        if value := cells.get((int(top), column)):
            cells |= {(row, column): value for row in range(int(top), min(int(bottom), numbers[-1]) + 1)}
    return {row: [cells.get((row, column), "") for column in columns] for row in numbers}

"""The ways in which spreadsheets write amounts and dates. A column is read in one that fits every cell."""

import re
from collections.abc import Sequence
from itertools import islice

import pandas as pd

from ecb_dask.errors import InputError

SAMPLE_CELLS = 10_000
PLAINLY = "write numbers as 1234.5, and dates as 2024-03-14"
THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,'’\s]\d{3})+")
# Among numbers, these are missing cells. Among text only an empty cell is, as NA may be a country.
NO_NUMBER = ["", "?", "-", "–", "—", ".", "..", "NA", "na", "N/A", "n/a", "n.a.", "#N/A", "<NA>"]
NO_NUMBER += ["NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "\\N"]

DAY, MONTH, TIME = r"(?:[012]?\d|3[01])", r"(?:0?\d|1[012])", r"(?:,?[T ]\d\d?:\d\d.*)?"
MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
UNIT = r"[$€£¥₹%]"
ZERO = rf"{UNIT}\s*-|-\s+{UNIT}"  # in Excel's accounting format


def _amount(decimal: str, thousands: str) -> str:
    whole = (
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{3}})+|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}})"
    )
    digits = rf"(?:{whole}(?:{decimal}\d+)?|{decimal}\d+)(?:[eE][+-]?\d+)?"
    number = rf"(?:{UNIT}\s*)?[+−-]?{digits}(?:\s?{UNIT})?"
    return rf"(?:[−-](?={UNIT}))?{number}-?|(?:{UNIT}\s*)?\({number}\)|{ZERO}"


NOTATIONS = {
    ".": _amount(r"\.", ","),
    ",": r"(?!.*[$£¥₹]\D*\d+,\d{3}\b)(?:" + _amount(",", r"\.") + ")",  # $1,200 has no decimals
    "ISO": rf"\d{{4}}(?:-\d\d-\d\d|[/.]{MONTH}[/.]{DAY}){TIME}",
    "day first": rf"{DAY}[/.-]{MONTH}[/.-]\d{{4}}{TIME}",
    "month first": rf"{MONTH}[/.-]{DAY}[/.-]\d{{4}}{TIME}",
    "month by name": rf"(?:{DAY}[ -]{MONTH_NAME}[ -]|{MONTH_NAME} {DAY},? )\d{{4}}{TIME}",
}


def decimal_mark(path: str, lines: Sequence[Sequence[str]], separator: str) -> str | None:
    """Return the decimal mark of the cells that can be read in only one way, or None unless they agree."""
    marked = islice((cell for line in lines for cell in line if "." in cell or "," in cell), SAMPLE_CELLS)
    fits = [[mark for mark in ".," if re.fullmatch(NOTATIONS[mark], cell)] for cell in marked]
    sure = {marks[0] for marks in fits if len(marks) == 1}
    # A point is a decimal point by default, but semicolons go with thousands such as 1.234 beside 987.
    for column in zip(*lines, strict=False) if separator == ";" and not sure else ():
        if any(map(str.isdecimal, column)) and (cell := next(filter(THOUSANDS.fullmatch, column), None)):
            raise InputError(f"In {path}, {cell!r} may be decimal or thousands; {PLAINLY}.")
    return sure.pop() if len(sure) == 1 else None


def parse(cells: pd.Series, notation: str) -> pd.Series:
    """Turn cells of text into numbers or dates, by one of `NOTATIONS`."""
    if notation not in (".", ","):
        dates = pd.to_datetime(cells, "coerce", dayfirst=notation == "day first", utc=True, format="mixed")
        if odd := cells[dates.isna()].dropna().tolist():
            raise InputError(
                f"In column {cells.name!r}, {odd[0]!r} is no date from 1678 to 2261; correct it."
            )
        return dates
    text = cells.astype("string").str.replace(f"^(?:{ZERO})$", "0", regex=True)
    text = text.str.replace("[(−]", "-", regex=True).str.replace("(.*)-$", r"-\1", regex=True)
    digits = text.str.replace(rf"[^\deE{notation}-]", "", regex=True).str.replace(",", ".")
    return digits.astype("Float64") / text.str.contains("%").map({True: 100, False: 1}).astype(float)

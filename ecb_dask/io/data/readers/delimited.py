"""CSV and TSV. One pass at opening counts the rows and finds what each column holds."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.data.columns import overlaps, window
from ecb_dask.io.data.encoding import ColumnEncoding, Encoding
from ecb_dask.io.data.readers.csv_layout import Layout, find_layout
from ecb_dask.io.data.readers.dataset import RESERVED, Dataset, Request
from ecb_dask.io.data.readers.streams import batch_rows
from ecb_dask.io.data.readers.table import Table, table_dataset
from ecb_dask.io.values import folded, some

# Among numbers, these are missing cells. Among text only an empty cell is, as NA may be a country.
NO_NUMBER = ["", "?", "-", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"]
TOTALS = ("total", "totals", "grand total", "sum")
WHOLE = r"-?(?:0|[1-9]\d{0,17})(?:\.0)?"
ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?"


class DelimitedTable(Table):
    typed = False

    def __init__(self, request: Request) -> None:
        like = request.like.columns if request.like else ()
        known = {*RESERVED, *map(folded, [*request.labels, *request.features, request.id or "id"])}
        self.layouts = [find_layout(path, request.text_encoding, known) for path in request.files]
        first = self.layouts[0]
        self.index = first.names[0] if first.has_index else None
        for other in self.layouts:
            if odd := sorted(set(first.names) ^ set(other.names)):
                raise InputError(
                    f"Only one of {first.path} and {other.path} has {some(odd)}; make them alike."
                )
        asked = {*request.features, *(column.name for column in like)}
        keys = {name for name in first.names if not request.is_feature(name) or name == self.index} - asked
        categorical = {column.name for column in like if column.categories is not None}
        self.text = keys | categorical
        self.whole, self.dates = set(keys), set(first.names) - self.text  # until a cell says otherwise
        self.filled: set[str] = set()
        self.blank: list[list[int]] = []  # each file's lines that have only separators
        self.bounds = np.cumsum([0, *(self._scan(layout, keys | categorical) for layout in self.layouts)])
        self.dates &= self.text
        self.names = [name for name in first.names if name in self.filled or not name.startswith("Unnamed: ")]

    def frames(self, names: Sequence[str], start: int, stop: int) -> Iterator[pd.DataFrame]:
        for frame in self._rows(names, self.text, start, stop):
            dates = {
                name: pd.to_datetime(frame[name], format="ISO8601", utc=True)
                for name in self.dates & {*names}
            }
            yield frame.assign(**dates)

    def cells(self, name: str, start: int, stop: int) -> Iterator[pd.Series]:
        for frame in self._rows([name], [name], start, stop):
            text = frame[name]
            yield text.str.removesuffix(".0").astype("string").astype("Int64") if name in self.whole else text

    def learn_encoding(self, names: Sequence[str]) -> Encoding:
        text = [name for name in names if name in self.text - self.dates]
        learned = {column.name: column for column in super().learn_encoding(text).columns} if text else {}
        return Encoding(tuple(learned.get(name, ColumnEncoding(name)) for name in names))

    def _scan(self, layout: Layout, text: Collection[str]) -> int:
        n_rows, blank, last = 0, [], ""
        for frame in _parse(layout, None, text):
            present = frame.notna()
            blank += frame.index[~present.any(axis=1)].tolist()
            n_rows += len(frame)
            last = next(iter(frame.iloc[:, 0].dropna().tail(1)), last)
            for name in frame.columns[present.any()]:
                self.filled.add(name)
                if frame.dtypes[name].kind in "biuf" or infer_dtype(frame[name]) != "string":
                    self.dates.discard(name)
                    continue
                self.text.add(name)
                for kind, pattern in (self.whole, WHOLE), (self.dates, ISO_DATE):
                    if name in kind and not frame[name].dropna().str.strip().str.fullmatch(pattern).all():
                        kind.discard(name)
        if folded(last).rstrip(":") in TOTALS:
            message = (
                f"The last row of {layout.path} starts with {last!r}; if it adds up the others, delete it."
            )
            warnings.warn(message, InputWarning, stacklevel=2)
        self.blank.append(blank)
        return n_rows - len(blank)

    def _rows(
        self, names: Sequence[str], text: Collection[str], start: int, stop: int
    ) -> Iterator[pd.DataFrame]:
        for i, low, high in overlaps(self.bounds, start, stop):
            frames = _parse(self.layouts[i], names, text)
            for frame in window((own[~own.index.isin(self.blank[i])] for own in frames), low, high):
                yield frame.assign(**{name: frame[name].str.strip() for name in names if name in text})


def open_dataset(request: Request) -> Dataset:
    return table_dataset(DelimitedTable(request), request)


def _parse(layout: Layout, names: Sequence[str] | None, text: Collection[str]) -> Iterator[pd.DataFrame]:
    options: dict[str, Any] = {
        "sep": r"\s+" if layout.separator == " " else layout.separator,
        "decimal": layout.decimal,
        "names": layout.names,
        "usecols": names,
        "dtype": dict.fromkeys(text, str),
        "na_values": {name: [""] if name in text else NO_NUMBER for name in layout.names},
        "chunksize": batch_rows(len(layout.names)),
    }
    with layout.open() as file:
        for _ in range(layout.skip):
            file.readline()
        for frame in pd.read_csv(
            file, keep_default_na=False, skipinitialspace=True, low_memory=False, **options
        ):
            if not isinstance(frame.index, pd.RangeIndex) and len(frame):
                raise InputError(
                    f"The first row of {layout.path} has more cells than the header; correct it."
                )
            yield frame

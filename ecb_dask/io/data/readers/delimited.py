"""CSV, TSV and workbooks. One pass at opening counts the rows and finds what each column holds."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ecb_dask.errors import InputError
from ecb_dask.io.data.encoding import ColumnEncoding
from ecb_dask.io.data.features import RESERVED
from ecb_dask.io.data.notation import NO_NUMBER, NOTATIONS, PLAINLY, UNIT, parse
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.sheet import Body, Sheet, find_sheet
from ecb_dask.io.data.readers.streams import batch_rows
from ecb_dask.io.data.readers.table import Table, table_dataset
from ecb_dask.io.data.totals import TotalsCheck
from ecb_dask.io.locations import open_file, reading
from ecb_dask.io.values import folded, some, warn

WHOLE = r"-?(?:0|[1-9]\d{0,17})(?:\.0)?"
CODE = r"\([\d.,]+\)|[\d.,]+-|\d+(?:\.\d{3}){3,}"  # (1), 1- and IP addresses: amounts only beside others


class DelimitedTable(Table):
    """Files of delimited text with the same columns. Opening them reads each once."""

    typed = False

    def __init__(self, request: Request) -> None:
        like = request.like.columns if request.like else ()
        asked = {*request.features, *(column.name for column in like)}
        known = {
            *RESERVED,
            *map(folded, [*request.labels, *asked, request.id or "id", request.embed or "id"]),
        }
        paths = list(filter(_has_bytes, request.files)) or list(request.files)
        # Texts that are the only column would otherwise be split at their spaces or commas.
        self.sheets = [
            find_sheet(path, request.text_encoding, known, lambda cells: list(cells) == [request.embed])
            for path in paths
        ]
        names = self.sheets[0].names
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"Several columns of {paths[0]} are named {some(repeated)}; rename them.")
        names = self.join_shards({sheet.path: sheet.names for sheet in self.sheets}, request.labels)
        self.indexes = names[:1] if self.sheets[0].has_index else []
        self.indexes += [name for name in names if name.partition(".")[0] == "Unnamed: 0"]  # saved again
        keys = {name for name in names if not request.is_feature(name) or name in self.indexes} - asked
        as_written = keys | {column.name for column in like if column.categories is not None}
        self.text, self.whole, self.filled = set(as_written), keys, set[str]()
        # What each column may be, until a cell says otherwise.
        self.notations = {name: list(NOTATIONS) for name in names if name not in as_written}
        self.units: dict[str, set[str]] = defaultdict(set)
        self.codes: set[str] = set()
        self.amounts = {column.name for column in like}  # and those with a cell that is no CODE
        self.bounds = np.cumsum([0, *(self._scan(sheet, as_written) for sheet in self.sheets)])
        written = self.text - (self.codes - self.amounts)
        self.notations = {name: fits for name, fits in self.notations.items() if fits and name in written}
        self.names = [name for name in names if name in self.filled or not name.startswith("Unnamed: ")]
        self.add_partitions(paths, request.path)

    def stretch(self, i: int, names: Sequence[str], exact: bool) -> Iterator[pd.DataFrame]:
        text = [name for name in names if exact or name in self.text]
        with self.sheets[i].open() as body:
            for frame in _parse(self.sheets[i], body, names or self.sheets[i].names[:1], text):
                yield frame.assign(
                    **{name: self._meaning(frame[name].str.strip(), i, exact) for name in text}
                )

    def column_encoding(self, name: str) -> ColumnEncoding | None:
        is_sure = name not in self.text or len(self.notations.get(name, ())) == 1
        return ColumnEncoding(name) if is_sure else None

    def _meaning(self, cells: pd.Series, i: int, exact: bool) -> pd.Series:
        if exact and cells.name in self.whole:
            return cells.str.removesuffix(".0").astype("string").astype("Int64")
        if exact or not (fits := self.notations.get(cells.name)):
            return cells
        cells = cells.mask(cells.isin(NO_NUMBER))
        notation = mark if (mark := self.sheets[i].decimal or "") in fits else fits[0]
        if notation != mark and len(fits) > 1:
            doubts = cells[parse(cells, fits[0]).ne(parse(cells, fits[1])) & cells.notna()].tolist()
            ways = "decimal or thousands" if notation == "." else "day first or month first"
            if doubts:
                place = f"column {cells.name!r} of {self.paths[i]}"
                raise InputError(f"In {place}, {doubts[0]!r} may be {ways}; {PLAINLY}.")
        return parse(cells, notation)

    def _scan(self, sheet: Sheet, text: Collection[str]) -> int:
        totals = TotalsCheck()
        with reading(sheet.path), sheet.open() as body:
            for frame in _parse(sheet, body, None, text):
                totals.add(frame)
                for name in frame.columns[frame.notna().any()]:
                    self._narrow(name, frame[name], sheet.decimal or ".")
        totals.finish(sheet.path)
        if not sheet.has_header:
            warn(f"{sheet.path} has no header, so its columns are called 0, 1, ...")
        self.has_gaps |= body.has_gap
        return totals.n_rows

    def _narrow(self, name: str, cells: pd.Series, decimal: str) -> None:
        """Rule out the notations that these cells of a column do not fit."""
        self.filled.add(name)
        fits = self.notations.get(name, [])
        if cells.dtype.kind in "biuf" or infer_dtype(cells) != "string":
            fits[:] = [mark for mark in fits if mark in (decimal if cells.dtype.kind == "f" else ".,")]
            self.amounts.add(name)
            return
        self.text.add(name)
        cells = cells.dropna().drop_duplicates().str.strip()
        if name in self.whole and not cells.str.fullmatch(WHOLE).all():
            self.whole.discard(name)
        cells = cells[~cells.isin(NO_NUMBER)].astype(object)
        fits[:] = [mark for mark in fits if cells.str.fullmatch(f"(?:{NOTATIONS[mark]})").all()]
        if fits:
            if len(cells):
                (self.codes if cells.str.fullmatch(CODE).all() else self.amounts).add(name)
            self.units[name] |= set(cells.str.extract(f"({UNIT})")[0].dropna())
            fits[:] = fits if len(self.units[name]) < 2 else []  # dollars are not euros


def open_dataset(request: Request) -> Dataset:
    return table_dataset(DelimitedTable(request), request)


def _has_bytes(path: str) -> bool:
    """Tell whether a file holds anything once it is decompressed. Spark leaves parts that do not."""
    with reading(path), open_file(path, compression="infer") as file:
        return bool(file.read(1))


def _parse(
    sheet: Sheet, body: Body, names: Sequence[str] | None, text: Collection[str]
) -> Iterator[pd.DataFrame]:
    for frame in pd.read_csv(
        body,
        sep=r"\s+" if sheet.separator == " " else sheet.separator,
        decimal=sheet.decimal or ".",
        names=sheet.names,
        usecols=names,
        dtype=dict.fromkeys(text, str),
        na_values={name: [""] if name in text else NO_NUMBER for name in sheet.names},
        keep_default_na=False,
        skipinitialspace=True,
        low_memory=False,
        chunksize=batch_rows(len(sheet.names)),
    ):
        if not isinstance(frame.index, pd.RangeIndex) and len(frame):
            raise InputError(f"The first row of {sheet.path} has more cells than the header; correct it.")
        yield frame

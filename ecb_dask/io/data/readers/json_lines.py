"""JSON Lines: an object a row. One pass at opening counts the rows and finds what each key holds."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.data.encoding import ColumnEncoding
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.streams import batch_rows
from ecb_dask.io.data.readers.table import Table, table_dataset
from ecb_dask.io.locations import open_file, reading
from ecb_dask.io.values import as_text

Record = dict[str, Any]

NUMBERS = {"bool", "int", "long", "float"}
EXACT_TYPES = {"bool": "boolean", "int": "Int64"}


class JsonLinesTable(Table):
    """Reads JSON Lines itself: pandas would round long ids, and Arrow types a key by the first lines."""

    def __init__(self, request: Request) -> None:
        self.encoding = request.text_encoding
        self.kinds: dict[str, set[str]] = defaultdict(set)
        self.lengths: dict[str, int] = {}  # of each key's first list
        paths = list(request.files)
        self.bounds = np.cumsum([0, *map(self._scan, paths)])
        objects = {name.rpartition(".")[0] for name in self.kinds}  # where one is null, it looks like a key
        self.names = [name for name in self.kinds if self.kinds[name] or name not in objects]
        self.nested = [name for name in self.names if self.kinds[name] & {"vector", "list"}]
        self.vectors = [name for name in self.nested if self.kinds[name] == {"vector"}]
        self.add_partitions(paths, request.path)

    def stretch(self, i: int, names: Sequence[str], exact: bool) -> Iterator[pd.DataFrame]:
        size = batch_rows(sum(self.lengths.get(name, 1) for name in names))
        records = (flattened(record) for _, record in read_records(self.paths[i], self.encoding))
        rows = ([record.get(name) for name in names] for record in records)
        while batch := list(islice(rows, size)):
            columns = zip(names, zip(*batch, strict=True), strict=True)
            typed = {name: self._typed(name, cells, exact) for name, cells in columns}
            yield pd.DataFrame(typed, range(len(batch)))

    def column_encoding(self, name: str) -> ColumnEncoding | None:
        if name in self.vectors:
            return ColumnEncoding(name, length=self.lengths[name])
        if name in self.nested:
            raise InputError(
                f"Column {name!r} holds lists, but not only lists of numbers; "
                "correct it, or choose the others with --features."
            )
        return ColumnEncoding(name) if self.kinds[name] <= NUMBERS else None

    def _typed(self, name: str, cells: Sequence[Any], exact: bool) -> pd.Series:
        """Give cells the type of their whole column, so that it is the same in every piece."""
        kinds, cells = self.kinds[name], [cell if _kind(cell) else None for cell in cells]
        if name in self.nested:
            return pd.Series(cells, dtype=object)
        if exact and len(kinds) == 1 and (dtype := EXACT_TYPES.get(min(kinds))):
            return pd.Series(cells, dtype=dtype)
        if kinds <= NUMBERS and not (exact and "long" in kinds):
            return pd.Series(cells, dtype=float)
        return pd.Series([cell if cell is None else as_text(cell) for cell in cells], dtype=object)

    def _scan(self, path: str) -> int:
        n_rows = 0
        with reading(path):
            for _, record in read_records(path, self.encoding):
                n_rows += 1
                for name, cell in flattened(record).items():
                    kinds = self.kinds[name]
                    if kind := _kind(cell):
                        kinds.add(kind)
                    if kind == "vector":
                        self.lengths.setdefault(name, len(cell))
        return n_rows


def open_dataset(request: Request) -> Dataset:
    return table_dataset(JsonLinesTable(request), request)


def open_json(path: str, encoding: str | None) -> Any:
    return open_file(path, "rt", compression="infer", encoding=encoding or "utf-8-sig")


def read_records(path: str, encoding: str | None) -> Iterator[tuple[int, Record]]:
    """Yield the number and the object of each line that is not blank."""
    with open_json(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                record, fault = json.loads(line), "it is no object"
            except json.JSONDecodeError as error:
                record, fault = None, f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
            if not isinstance(record, dict):
                raise InputError(
                    f"Cannot read line {number} of {path} ({fault}); write one whole JSON object a line, "
                    'as to_json(orient="records", lines=True) does in pandas.'
                )
            yield number, record


def flattened(record: Record, prefix: str = "") -> Record:
    """Make the keys of inner objects columns too, named as in meta.title."""
    flat: Record = {}
    for key, value in record.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _kind(cell: Any) -> str | None:
    """Name a cell's type, or return None for a missing value, which Python writes as NaN."""
    if isinstance(cell, list):
        return "vector" if cell and isinstance(cell[0], int | float | None) else "list"
    if isinstance(cell, int) and abs(cell) >= 2**63:
        return "long"
    return None if cell in (None, "") or cell != cell else type(cell).__name__

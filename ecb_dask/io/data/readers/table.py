"""What table formats share: which columns are features, their encoding, and the ids and labels."""

import fnmatch
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column, masked, overlaps, window
from ecb_dask.io.data.encoding import ColumnEncoding, Encoding, learn_encoding
from ecb_dask.io.data.features import check_text, without_counters
from ecb_dask.io.data.readers.dataset import Dataset, Request, named
from ecb_dask.io.data.readers.raw import hashed_rows
from ecb_dask.io.data.readers.streams import Stream, batch_rows
from ecb_dask.io.data.readers.workbook import UNCALCULATED
from ecb_dask.io.data.totals import TotalsCheck
from ecb_dask.io.locations import below, reading
from ecb_dask.io.values import some
from ecb_dask.kernels.arrays import Array, Matrix

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
SPREADSHEET_CELLS = 2**22


class Table(ABC):
    """Named columns that are read as frames. It is sent to workers, so it holds no open file.

    A stretch is a range of rows that can only be decoded from its start, such as a file or a row group.
    """

    names: list[str]
    bounds: Array  # the rows at which decoding can start, which part the table into stretches
    paths: Sequence[str]  # each stretch's file
    partitions: Mapping[str, Any] = {}  # columns that have one value a stretch
    indexes: Sequence[str] = ()  # the columns in which the format itself keeps ids
    typed = True  # False if its text may stand for numbers
    nested: Sequence[str] = ()  # the columns that hold more than one value on a row
    vectors: Sequence[str] = ()  # those of them that hold a vector
    absent: Mapping[str, set[str]] = {}  # the columns that each file lacks
    has_gaps = False

    @abstractmethod
    def stretch(self, i: int, names: Sequence[str], exact: bool) -> Iterator[pd.DataFrame]:
        """Yield some columns of one stretch, in pieces of bounded size. Ids and labels must be `exact`."""

    @abstractmethod
    def column_encoding(self, name: str) -> ColumnEncoding | None:
        """Return a column's encoding if its type tells it, or None if the column has to be read for that."""

    def frames(self, names: Sequence[str], start: int, stop: int, exact: bool = False) -> Iterator[Any]:
        """Yield rows `start:stop` of some columns, in pieces of bounded size."""
        for i, low, high in overlaps(self.bounds, start, stop):
            absent = dict.fromkeys(self.absent.get(self.paths[i], ()))
            inside = [name for name in names if name not in self.partitions and name not in absent]
            with reading(self.paths[i]):
                for frame in window(self.stretch(i, inside, exact), low, high):
                    same = {name: values[np.full(len(frame), i)] for name, values in self.partitions.items()}
                    yield frame.assign(**absent | same)[names]

    def learn_encoding(self, names: Sequence[str]) -> Encoding:
        known = {name: self.column_encoding(name) for name in names if name not in self.partitions}
        text = [name for name in names if known.get(name) is None]
        learned = learn_encoding(self.frames(text, 0, int(self.bounds[-1]))).columns if text else ()
        return Encoding(tuple(known.get(name) or learned[text.index(name)] for name in names))

    def add_partitions(self, paths: Sequence[str], root: str) -> None:
        """Add a column for each name that folders such as year=2024 give a value."""
        found = [dict(re.findall("([^/=]+)=([^/]*)/", below(root, path))) for path in paths]
        self.paths, self.partitions = paths, {}
        for name in dict.fromkeys(name for folder in found for name in folder if name not in self.names):
            texts = pd.Series([unquote(folder.get(name, NO_PARTITION)) for folder in found], dtype="string")
            texts = texts.mask(texts == NO_PARTITION)
            whole = texts.str.fullmatch(r"0|-?[1-9]\d{0,17}").all()
            self.partitions[name] = texts.astype("Int64" if whole else "string").array
        self.names = [*self.names, *self.partitions]

    def join_shards(self, names: Mapping[str, Sequence[str]], labels: Sequence[str]) -> list[str]:
        """Return the columns of all the files. A file may lack those of labels, which are then empty."""
        every = list(dict.fromkeys(name for header in names.values() for name in header))
        self.absent = {path: set(every) - set(header) for path, header in names.items()}
        for path, absent in self.absent.items():
            if odd := sorted(
                name for name in absent - set(labels) if name.casefold() not in ("label", "group")
            ):
                raise InputError(f"{path} lacks {some(odd)} of another file; shards need the same columns.")
        return every


class TableColumn(Column):
    """One column of a table, read exactly, as ids and labels must be."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name, self.n_rows = table, name, int(table.bounds[-1])
        self.typed = table.typed

    def bounds(self) -> Array:
        return self.table.bounds

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        return (masked(frame[self.name]) for frame in self.table.frames([self.name], start, stop, exact=True))


class TableStream(Stream):
    """A table's encoded features."""

    def __init__(self, table: Table, encoding: Encoding) -> None:
        self.table, self.encoding, self.bounds = table, encoding, table.bounds
        self.n_rows, self.n_features = int(table.bounds[-1]), len(encoding.feature_names)
        self.row_bytes = 8 * self.n_features

    def batches(self, start: int, stop: int) -> Iterator[Matrix]:
        step = batch_rows(self.n_features)  # categories can make a frame many times wider
        for frame in self.table.frames(self.encoding.names, start, stop):
            for first in range(0, len(frame), step):
                yield self.encoding.apply(frame.iloc[first : first + step])


def table_dataset(table: Table, request: Request) -> Dataset:
    """Choose and encode a table's features, and check them."""
    if table.bounds[-1] == 0:
        raise InputError(f"{request.path} has no rows; check that it was written whole.")
    columns: dict[str, Column] = {
        name: TableColumn(table, name) for name in table.names if name not in table.nested
    }
    if several := [name for name in request.labels if name in table.nested]:
        raise InputError(f"Column {some(several)} holds several labels a row; give each row one class.")
    ids = request.id_column(columns, next(iter(table.indexes), None))
    encoding = None
    if request.embed is None and request.like is None:
        encoding = table.learn_encoding(feature_columns(table, request))
        for column in encoding.columns:
            name = column.name
            if UNCALCULATED in (column.categories or ()):
                raise InputError(
                    f"Column {name!r} has formulas with no saved value; save the workbook again."
                )
            leave_out = (
                f"name it with --id, or leave it out with --features '!{name}' (--embed {name} embeds it)"
            )
            insist = None if name in request.features else "name it in --features"
            check_text(column, int(table.bounds[-1]), leave_out, insist)
    elif request.like is not None:
        encoding = request.like
        encoding.locate(table.names)
    if encoding is not None and table.typed:  # Delimited text is checked in its first pass.
        _check_totals(
            table, [column.name for column in encoding.columns if column.span.kind == "number"], request.path
        )
    if encoding is None:
        rows = hashed_rows(request, columns)
    else:
        rows = request.rows(TableStream(table, encoding), encoding=encoding)
    dataset = Dataset(
        request.path, rows, encoding, ids, columns, None, request.features, named(columns, "group")
    )
    spans = map(range, table.bounds[:-1], table.bounds[1:])
    return replace(dataset, shards=list(zip(table.paths, spans, strict=True)), has_gaps=table.has_gaps)


def _check_totals(table: Table, names: list[str], path: str) -> None:
    """Refuse a row of totals. That takes a pass, so only a table of a spreadsheet's size is checked."""
    if 0 < len(names) * table.bounds[-1] <= SPREADSHEET_CELLS:
        totals = TotalsCheck()
        for frame in table.frames(names, 0, int(table.bounds[-1])):
            totals.add(frame)
        totals.finish(path)


def feature_columns(table: Table, request: Request) -> list[str]:
    """Return the columns asked for by name, pattern or !pattern; or else any vectors; or else all."""
    free = [name for name in table.names if request.is_feature(name) and name not in table.indexes]
    chosen = [name for name in free if name in table.vectors] or free
    if request.features:
        chosen = []
        for wanted in request.features:
            if wanted in table.names:
                chosen.append(wanted)
            elif wanted.startswith("!") and (dropped := set(fnmatch.filter(table.names, wanted[1:]))):
                chosen = [name for name in chosen or free if name not in dropped]
            else:
                chosen += fnmatch.filter(free, wanted) or [wanted]
        request.check_names(chosen, table.names, "--features")
    if not chosen:
        raise InputError(f"{request.path} has no column besides ids and labels; give the features as DATA.")
    unasked = [name for name in dict.fromkeys(chosen) if name not in (*request.features, *table.nested)]
    kept = unasked and without_counters(unasked, lambda names: table.frames(names, 0, int(table.bounds[-1])))
    dropped = set(unasked) - set(kept)
    return [name for name in dict.fromkeys(chosen) if name not in dropped]

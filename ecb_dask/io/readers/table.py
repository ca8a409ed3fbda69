"""What table formats share: which columns are features, their encoding, and the ids and labels."""

import fnmatch
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.columns import Column, masked
from ecb_dask.io.encoding import FEW_CATEGORIES, Encoding, learn_encoding
from ecb_dask.io.readers.dataset import Dataset, Request, named
from ecb_dask.io.readers.streams import Stream, batch_rows
from ecb_dask.kernels.arrays import Array, Matrix


class Table(ABC):
    """Named columns, read as frames. It travels to the workers."""

    names: list[str]
    bounds: Array  # the rows at which decoding can start
    index: str | None = None  # the column in which the format itself keeps ids
    typed = True  # False if its text may stand for numbers
    nested: Sequence[str] = ()  # the columns that hold more than one value on a row
    vectors: Sequence[str] = ()  # those of them that hold a vector

    @abstractmethod
    def frames(self, names: Sequence[str], start: int, stop: int) -> Iterator[pd.DataFrame]:
        """Rows `start:stop` of some columns, in pieces of bounded size."""

    def learn_encoding(self, names: Sequence[str]) -> Encoding:
        """One pass over the columns, which finds their kinds and categories."""
        return learn_encoding(self.frames(names, 0, int(self.bounds[-1])))

    def cells(self, name: str, start: int, stop: int) -> Iterator[pd.Series]:
        """One column as ids or labels, which must be exact."""
        return (frame[name] for frame in self.frames([name], start, stop))


class TableColumn(Column):
    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name, self.n_rows = table, name, int(table.bounds[-1])
        self.typed = table.typed

    def bounds(self) -> Array:
        return self.table.bounds

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        return map(masked, self.table.cells(self.name, start, stop))


class TableStream(Stream):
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
    if table.bounds[-1] == 0:
        raise InputError(f"{request.path} has no rows; check that it was written whole.")
    columns: dict[str, Column] = {
        name: TableColumn(table, name) for name in table.names if name not in table.nested
    }
    ids = request.id_column(columns, table.index)
    if request.like is None:
        encoding = table.learn_encoding(feature_columns(table, request))
        for column in encoding.columns:
            if len(column.categories or ()) == table.bounds[-1] > FEW_CATEGORIES:
                raise InputError(
                    f"Column {column.name!r} has other text on every row; name it with --id, "
                    f"or else leave it out with --features '!{column.name}'."
                )
    else:
        encoding = request.like
        encoding.locate(table.names)
    rows = request.rows(TableStream(table, encoding), encoding=encoding)
    return Dataset(
        request.path, rows, encoding, ids, columns, features=request.features, groups=named(columns, "group")
    )


def feature_columns(table: Table, request: Request) -> list[str]:
    """Those asked for by name, pattern or !pattern; or else any vectors; or else all that can be."""
    free = [name for name in table.names if request.is_feature(name) and name != table.index]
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
    return list(dict.fromkeys(chosen))

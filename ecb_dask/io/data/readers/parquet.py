"""Parquet: one file or shards, with a feature a column or a column of vectors."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.data.encoding import ColumnEncoding
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.streams import batch_rows
from ecb_dask.io.data.readers.table import Table, table_dataset
from ecb_dask.io.locations import open_file, reading, require

pa, pq = require("pyarrow"), require("pyarrow.parquet")

BUFFER_BYTES = 2**20  # without a buffer, pyarrow reads a row group's whole column at once


class ParquetTable(Table):
    """Parquet files with the same columns. Each row group is a stretch. Opening reads only metadata."""

    def __init__(self, paths: Sequence[str], root: str, labels: Sequence[str] = ()) -> None:
        self.groups: list[tuple[int, range]] = []  # each one's number in its file, and its rows' index
        self.widths: dict[str, float] = {}  # the most values that a row has on average in any row group
        owners, schemas, counters = [], {}, []
        for path in paths:
            with reading(path), open_file(path) as file:
                parquet = pq.ParquetFile(file)
                counter, index = _range_index(parquet)
            for i in range(parquet.num_row_groups):
                if size := (group := parquet.metadata.row_group(i)).num_rows:
                    self.groups.append((i, index[:size]))
                    index, schemas[path] = index[size:], parquet.schema_arrow
                    owners.append(path)
                    counters.append(counter)
                    self._measure(group)
        self.bounds = np.cumsum([0, *(len(index) for _, index in self.groups)])
        schemas = schemas or {paths[0]: parquet.schema_arrow}
        self.join_shards({path: schema.names for path, schema in schemas.items()}, labels)
        # A column that is all null in one shard has its type from the others.
        fields = [field for schema in schemas.values() for field in schema]
        self.types = {field.name: field.type for field in fields}
        self.types |= {field.name: field.type for field in fields if not _is_number(field.type)}
        self.nested = [name for name, kind in self.types.items() if pa.types.is_nested(_stored(kind))]
        self.vectors = [name for name in self.nested if _is_vector(_stored(self.types[name]))]
        facts = next(iter(schemas.values())).pandas_metadata or {}
        self.counter = counters[0] if counters and counters[0] not in self.types else None
        levels = [*facts.get("index_columns", []), self.counter]
        self.indexes = [name for name in levels if isinstance(name, str)]
        self.names = [*self.types, *filter(None, [self.counter])]
        self.add_partitions(owners, root)

    def stretch(self, i: int, names: Sequence[str], exact: bool) -> Iterator[pd.DataFrame]:
        size, (group, index) = batch_rows(sum(self.widths.get(name, 1) for name in names)), self.groups[i]
        stored = [name for name in names if name != self.counter]
        with open_file(self.paths[i]) as file:
            parquet = pq.ParquetFile(
                file, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            for batch in parquet.iter_batches(size, [group], stored, use_threads=False):
                # Left alone, whole numbers beside a null would be rounded to floats.
                frame = batch.to_pandas(ignore_metadata=True, types_mapper=_nullable if exact else None)
                if self.counter in names:
                    frame[self.counter], index = index[: len(batch)], index[len(batch) :]
                yield frame

    def column_encoding(self, name: str) -> ColumnEncoding | None:
        if name in self.vectors:
            for frame in self.frames([name], 0, int(self.bounds[-1])):
                if len(vectors := frame[name].dropna()):
                    return ColumnEncoding(name, length=len(vectors.iloc[0]))
            raise InputError(f"Column {name!r} has no vector on any row; choose another with --features.")
        if name in self.nested:
            raise InputError(
                f"Column {name!r} is nested; choose the others with --features, or save it as a list of "
                "numbers, as Spark's vector_to_array does."
            )
        return ColumnEncoding(name) if _is_number(self.types.get(name, pa.int64())) else None

    def _measure(self, group: Any) -> None:
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.num_values > group.num_rows:
                name = chunk.path_in_schema.rsplit(".", 2)[0]
                self.widths[name] = max(self.widths.get(name, 1), chunk.num_values / group.num_rows)


def open_dataset(request: Request) -> Dataset:
    return table_dataset(ParquetTable(list(request.files), request.path, request.labels), request)


def _range_index(parquet: Any) -> tuple[str | None, range]:
    """Return the name and values of an index that pandas kept in the metadata alone.

    It has no name if it only counts the rows.
    """
    rows = range(parquet.metadata.num_rows)
    for level in (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, dict):
            index = range(level["start"], level["stop"], level["step"])
            if len(index) == len(rows):
                return level["name"] or (None if index == rows else "__index_level_0__"), index
    return None, rows


def _stored(kind: Any) -> Any:
    """Return the plain type that an extension type, such as a tensor, is stored as."""
    return getattr(kind, "storage_type", kind)


def _is_number(kind: Any) -> bool:
    return pa.types.is_primitive(kind) and not pa.types.is_time(kind)


def _is_vector(kind: Any) -> bool:
    return pa.types.is_primitive(getattr(kind, "value_type", kind))


def _nullable(kind: Any) -> Any:
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else None

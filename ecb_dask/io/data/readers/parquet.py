"""Parquet: one file or shards, with a feature a column or a column of vectors."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import overlaps, window
from ecb_dask.io.data.encoding import ColumnEncoding, Encoding
from ecb_dask.io.data.readers.dataset import Dataset, Request
from ecb_dask.io.data.readers.streams import batch_rows
from ecb_dask.io.data.readers.table import Table, table_dataset
from ecb_dask.io.locations import open_file, require
from ecb_dask.io.values import some

pa, pq = require("pyarrow", "formats"), require("pyarrow.parquet", "formats")

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
BUFFER_BYTES = 2**20  # without a buffer, pyarrow reads a row group's whole column at once


class ParquetTable(Table):
    def __init__(self, paths: Sequence[str], root: str) -> None:
        self.groups: list[tuple[str, int]] = []
        self.widths: dict[str, float] = {}  # the most values that a row has on average in any row group
        sizes, schemas = [], {}
        for path in paths:
            with open_file(path) as file:
                parquet = pq.ParquetFile(file)
            if parquet.metadata.num_rows:
                schemas[path] = parquet.schema_arrow
            for i in range(parquet.num_row_groups):
                if (group := parquet.metadata.row_group(i)).num_rows:
                    self.groups.append((path, i))
                    sizes.append(group.num_rows)
                    self._measure(group)
        self.bounds = np.cumsum([0, *sizes])
        self.schema = _common_schema(schemas) if schemas else pa.schema([])
        self.partitions = _partitions([path for path, _ in self.groups], root, self.schema.names)
        for name, values in self.partitions.items():
            self.schema = self.schema.append(pa.field(name, values.type))
        self.names = self.schema.names
        self.nested = [field.name for field in self.schema if pa.types.is_nested(_stored(field.type))]
        self.vectors = [field.name for field in self.schema if _is_vector(field.type)]
        # pandas stores an index that is more than row numbers as a column.
        indexes = (self.schema.pandas_metadata or {}).get("index_columns", [])
        self.index = next((name for name in indexes if isinstance(name, str)), None)

    def frames(self, names: Sequence[str], start: int, stop: int) -> Iterator[pd.DataFrame]:
        return (batch.to_pandas(ignore_metadata=True) for batch in self._batches(names, start, stop))

    def cells(self, name: str, start: int, stop: int) -> Iterator[pd.Series]:
        for batch in self._batches([name], start, stop):
            # Left alone, whole numbers beside a null would be rounded to floats.
            yield batch.column(0).to_pandas(types_mapper=_nullable)

    def learn_encoding(self, names: Sequence[str]) -> Encoding:
        """Only columns that may hold categories are read through."""
        kinds = {name: self.schema.field(name).type for name in names}
        if nested := [name for name in names if name in self.nested and name not in self.vectors]:
            raise InputError(f"Column {some(nested)} is nested; choose the others with --features.")
        columns = {name: ColumnEncoding(name) for name in names if pa.types.is_primitive(kinds[name])}
        columns |= {
            name: ColumnEncoding(name, length=self._length(name)) for name in names if name in self.vectors
        }
        if text := [name for name in names if name not in columns]:
            columns |= {column.name: column for column in super().learn_encoding(text).columns}
        return Encoding(tuple(columns[name] for name in names))

    def _batches(self, names: Sequence[str], start: int, stop: int) -> Iterator[Any]:
        size = batch_rows(sum(self.widths.get(name, 1) for name in names))
        inside = [name for name in names if name not in self.partitions]
        for i, low, high in overlaps(self.bounds, start, stop):
            path, group = self.groups[i]
            with open_file(path) as file:
                parquet = pq.ParquetFile(file, buffer_size=BUFFER_BYTES, pre_buffer=False)
                for batch in window(
                    parquet.iter_batches(size, [group], inside, use_threads=False), low, high
                ):
                    for name in self.partitions.keys() & names:
                        batch = batch.append_column(name, pa.repeat(self.partitions[name][i], len(batch)))
                    yield batch

    def _length(self, name: str) -> int:
        for batch in self._batches([name], 0, int(self.bounds[-1])):
            if len(vectors := batch.column(0).drop_null()):
                return len(vectors[0].as_py())
        raise InputError(f"Column {name!r} has no vector on any row; choose another with --features.")

    def _measure(self, group: Any) -> None:
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.num_values > group.num_rows:
                name = chunk.path_in_schema.rsplit(".", 2)[0]
                self.widths[name] = max(self.widths.get(name, 1), chunk.num_values / group.num_rows)


def open_dataset(request: Request) -> Dataset:
    return table_dataset(ParquetTable(list(request.files), request.path), request)


def _common_schema(schemas: dict[str, Any]) -> Any:
    """A column that is all null in one shard has its type from the others."""
    (first, schema), *others = schemas.items()
    for path, other in others:
        if odd := sorted(set(schema.names) ^ set(other.names)):
            raise InputError(f"Only one of {first} and {path} has {some(odd)}; shards need the same columns.")
        for i, field in enumerate(schema):
            if pa.types.is_null(field.type):
                schema = schema.set(i, other.field(field.name))
    return schema


def _partitions(paths: Sequence[str], root: str, present: Sequence[str]) -> dict[str, Any]:
    """Columns that folders such as year=2024 stand for, with their value for each of `paths`."""
    found = [
        dict(re.findall("([^/=]+)=([^/]*)/", path.removeprefix(re.split(r"[^/]*[*?[]", root)[0])))
        for path in paths
    ]
    columns = {}
    for name in dict.fromkeys(name for own in found for name in own if name not in present):
        texts = [None if own.get(name, NO_PARTITION) == NO_PARTITION else unquote(own[name]) for own in found]
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text or "0") for text in texts)
        columns[name] = pa.array(texts, pa.string()).cast(pa.int64() if whole else pa.string())
    return columns


def _stored(kind: Any) -> Any:
    """An extension type, such as a tensor, is stored as a plain one."""
    return getattr(kind, "storage_type", kind)


def _is_vector(kind: Any) -> bool:
    inner = _stored(kind)
    return pa.types.is_nested(inner) and pa.types.is_primitive(getattr(inner, "value_type", inner))


def _nullable(kind: Any) -> Any:
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else None

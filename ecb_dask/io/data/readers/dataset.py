"""What every reader is asked for, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from ecb_dask.blocks import Rows, Source
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.encoding import Encoding
from ecb_dask.io.data.features import RESERVED
from ecb_dask.io.data.grid import Grid
from ecb_dask.io.data.readers.streams import source_rows
from ecb_dask.io.locations import digest
from ecb_dask.io.values import some


@dataclass(frozen=True)
class Request:
    """The files to open, and the flags that say how to read them."""

    path: str
    files: Mapping[str, tuple[str, ...]]  # the listing of `path`
    features: tuple[str, ...] = ()
    id: str | None = None
    labels: tuple[str, ...] = ()  # what may name a column of labels
    text_encoding: str | None = None
    like: Encoding | None = None
    scratch: str | None = None
    like_features: tuple[str, ...] = ()
    embed: str | None = None  # the column of texts, or of pictures' paths
    is_whole: bool = False  # whether zarr's absent chunks hold the fill value, and so are not missing

    def rows(self, source: Source, *choices: Any, encoding: Encoding | None = None) -> Rows:
        """Return a source's `Rows`. `choices` are whatever decides the numbers besides files and encoding."""
        columns = [tuple(vars(column).values()) for column in encoding.columns] if encoding else []
        fingerprint = digest([*sorted(self.files.items()), self.text_encoding, *choices, *columns])
        names = encoding.feature_names if encoding else None
        return source_rows(source, fingerprint, self.scratch, feature_names=names)

    def is_feature(self, name: str) -> bool:
        """Tell whether a column or variable is a feature, when `features` does not say."""
        is_label = name in self.labels or any(fnmatchcase(name, pattern) for pattern in self.labels)
        return name not in (self.id, self.embed) and not is_label and name.casefold() not in RESERVED

    def id_column(self, columns: Mapping[str, Column], index: str | None = None) -> Column | None:
        """Return the column of ids: the one asked for, or the one named id, or the format's own `index`."""
        if self.id is None:
            return named(columns, "id") or (None if index is None else columns.get(index))
        self.check_names([self.id], list(columns), "--id")
        return columns[self.id]

    def one_of(self, present: Sequence[str], default: str) -> str:
        """Choose the one array, among those `present`, that holds the features."""
        if not self.features and len(self.like_features) == 1 and self.like_features != (default,):
            self.check_names(self.like_features, present, "--features")
            return self.like_features[0]
        if len(self.features) > 1 or (not self.features and default not in present and len(present) != 1):
            raise InputError(f"Name one array of {self.path} with --features; it has {some(present, 12)}.")
        self.check_names(self.features, present, "--features")
        return self.features[0] if self.features else default if default in present else present[0]

    def check_unnamed(self) -> None:
        """Refuse --id and --features for data that has no named columns."""
        if self.id or (self.features and not self.like):
            raise InputError(f"{self.path} has no named columns; leave out --features and --id.")

    def check_names(self, wanted: Sequence[str], present: Sequence[str], flag: str) -> None:
        """Refuse any name that `flag` gave and the data lacks."""
        if absent := sorted(set(wanted) - set(present)):
            raise InputError(
                f"{self.path} has no {some(absent)}; for {flag}, choose from {some(present, 12)}."
            )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Opened data: its lazy features, and the ids, other columns and grid that go with them."""

    path: str
    rows: Rows
    encoding: Encoding | None = None  # how named columns became features
    ids: Column | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)  # those that can hold labels
    grid: Grid | None = None
    features: tuple[str, ...] = ()  # what to ask of new data of the same kind
    groups: Column | None = None  # for labels that are one of `columns`
    cell_matrices: tuple[str, ...] = ()  # all that single-cell data offers as `features`
    shards: Sequence[tuple[str, range]] = ()  # each file of a table, and its rows
    has_gaps: bool = False  # whether lines of bare separators, which some count as rows, lie among them
    embed: str | None = None  # the column that is to be embedded; `rows` are then only its cells' hashes

    def __post_init__(self) -> None:
        kinds = None if self.encoding is None else self.encoding.kinds
        grid = None if self.grid is None else self.grid.shape
        object.__setattr__(self, "rows", replace(self.rows, kinds=kinds, grid=grid))

    @property
    def id(self) -> str | None:
        return None if self.ids is None else self.ids.name

    @property
    def column_names(self) -> list[str]:
        """The columns' names, each once, though AnnData's columns also answer to `obs/NAME`."""
        return [name for name in self.columns if not name.startswith("obs/")]

    def column(self, name: str, flag: str) -> Column:
        """Return the column that a flag names, or refuse a name that the data lacks."""
        if name not in self.columns:
            remedy = (
                f"choose from {some(self.column_names, 12)}"
                if self.columns
                else "give data with named columns"
            )
            raise InputError(f"{self.path} has no column {name!r}; for {flag}, {remedy}.")
        return self.columns[name]


def named(columns: Mapping[str, Column], reserved: str) -> Column | None:
    """Return the column that has this name in any letter case, or None."""
    return next((column for name, column in columns.items() if name.casefold() == reserved), None)

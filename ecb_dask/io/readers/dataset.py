"""What every reader is asked for, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ecb_dask.blocks import Rows
from ecb_dask.errors import InputError
from ecb_dask.io.columns import Column
from ecb_dask.io.locations import digest

RESERVED = ("id", "row", "label", "group")  # a label table's columns, which are features only on request


@dataclass(frozen=True)
class Request:
    path: str
    files: Mapping[str, tuple[str, ...]]  # the listing of `path`
    features: tuple[str, ...] = ()
    id: str | None = None
    labels: tuple[str, ...] = ()  # what may name a column of labels
    text_encoding: str | None = None
    like: Any = None  # the encoding of a fitted model
    scratch: str | None = None  # for formats that can only be read from the start

    def fingerprint(self, *facts: Any) -> str:
        return digest([*sorted(self.files.items()), self.text_encoding, *facts])

    def id_column(self, columns: Mapping[str, Column], default: str | None = "id") -> Column | None:
        if self.id is None:
            return columns.get(default or "")
        self.check_names([self.id], list(columns), "--id")
        return columns[self.id]

    def check_names(self, wanted: Sequence[str], present: Sequence[str], flag: str) -> None:
        for name in wanted:
            if name not in present:
                raise InputError(f"{self.path} has no {name!r} for {flag}; it has {some(present)}.")


@dataclass(frozen=True)
class Grid:
    """A cube's pixels are its rows, line after line."""

    dims: tuple[str, str]
    shape: tuple[int, int]
    coords: Any  # an xarray Dataset of the two axes and the CRS


@dataclass(frozen=True, eq=False)
class Dataset:
    path: str
    rows: Rows
    encoding: Any = None  # how named columns became features
    ids: Column | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)  # those that can hold labels
    grid: Grid | None = None
    features: tuple[str, ...] = ()  # what to ask of new data of the same kind

    @property
    def id(self) -> str | None:
        return None if self.ids is None else self.ids.name

    @property
    def missing(self) -> str | None:
        """The default for the estimator's `missing`: no-data is an ordinary part of a cube."""
        return None if self.grid is None else "skip"


def some(names: Sequence[Any], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more if len(names) else "nothing else"

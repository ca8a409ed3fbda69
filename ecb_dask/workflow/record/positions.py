"""Refuses a weak source that is matched to the rows by position, once the rows have moved from under it.

A source is as long as the data, so the record keeps only a sample of its rows, and what it said of them.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import digest, listing
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array
from ecb_dask.workflow.record.follow import AFRESH, data_version, read_as_before
from ecb_dask.workflow.record.identities import checksums_at, find_rows, identities_at
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import Identity, SourceSample
from ecb_dask.workflow.same_data import is_small

SAMPLE_ROWS = 500


class RowsMoved(InputError):
    """Raised for a source that still has the order which the data had before."""


class PositionalSource(NamedTuple):
    """A table of row numbers, or an array or raster as long as the data."""

    path: str
    values: Column | Rows
    rows: Array | None = None  # those that a table names, sorted

    def said(self, rows: Iterable[int], executor: Executor) -> dict[int, Any]:
        """Return its label on each of these rows that it has, or a checksum of its several values there."""
        wanted = np.array(sorted({row for row in rows if row < self.values.n_rows}), np.int64)
        if isinstance(self.values, Rows):
            return dict(zip(wanted.tolist(), checksums_at(wanted, self.values, executor), strict=True))
        cells = self.values.take(wanted, executor).tolist() if len(wanted) else []
        return dict(zip(wanted.tolist(), map(as_text, cells), strict=True))

    def sample_rows(self) -> list[int]:
        """Spread rows evenly over it. The last is among them, since any row added or removed moves that."""
        n = self.values.n_rows if self.rows is None else len(self.rows)
        places = np.linspace(0, n - 1, min(n, SAMPLE_ROWS)).astype(np.int64)
        return list((places if self.rows is None else self.rows[places]).tolist())


def check_positions(record: Record, dataset: Dataset, sources: dict[str, PositionalSource]) -> None:
    """Refuse any source that is for an earlier order of the data, and note the others' present rows."""
    executor, earlier, version = Executor.choose(in_memory=False), record.samples, data_version(dataset)
    is_trusted = version["fingerprint"] is not None and not is_small(dataset.rows)
    for name, source in sources.items():
        files, own = digest(sorted(listing(source.path).items())), earlier.get(name)
        if is_trusted and own and (own.data, own.files) == (version, files):
            continue
        for sample in [own] if own else earlier.values():  # A new name may be a copy's.
            if _is_left_behind(source, files, sample, _places(sample, record, dataset, executor), executor):
                raise RowsMoved(
                    f"{name} is matched to the rows by position, but the rows of {dataset.path} have moved or"
                    " changed since it was given; give it for the new order or as `id,label`, restore the"
                    f" data, or drop it with --weak ''. If every row is in its place after all, {AFRESH}"
                )
        rows = source.sample_rows()
        identities, said = identities_at(rows, dataset, executor), source.said(rows, executor)
        lines = [[row, *identity, said[row]] for row, identity in identities.items()]
        if SourceSample(version, files, lines) != own:
            record.stage("sample", source=name, data=version, files=files, lines=lines)


def _places(sample: SourceSample, record: Record, dataset: Dataset, executor: Executor) -> dict[int, int]:
    """Find the sample's rows by id, unless their values show that the ids were numbered anew."""
    dataset = read_as_before(sample.data, dataset, record.inputs.get("encoding"))
    known = {row: Identity(id, checksum) for row, id, checksum, _ in sample.lines}
    by_values = find_rows({row: own._replace(id=None) for row, own in known.items()}, dataset, executor)
    if dataset.ids is None or 2 * sum(old != new for old, new in by_values.items()) > len(known):
        return by_values
    return find_rows(known, dataset, executor)


def _is_left_behind(
    source: PositionalSource, files: str, sample: SourceSample, places: dict[int, int], executor: Executor
) -> bool:
    """Tell whether the sample's rows have left their `places`, and the source has not gone with them."""
    moved = {old: new for old, new in places.items() if old != new}
    if not moved and 2 * len(places) >= len(sample.lines):
        return False
    if files == sample.files:
        return True
    then = {row: said for row, _, _, said in sample.lines}
    now = source.said([*then, *moved.values()], executor)
    if not moved:  # Most rows cannot be found, so only the source itself can tell.
        return all(now.get(row) == said for row, said in then.items())
    # It may have been edited too. If it is unrelated to the sample, it differs as much in either order.
    in_old_order = sum(now.get(old) != then[old] for old in moved)
    return 2 * in_old_order < sum(now[new] != then[old] for old, new in moved.items())

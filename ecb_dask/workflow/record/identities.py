"""Finds rows again after the data was sorted, appended to or saved anew: by id, or else by their values."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np
import pandas as pd
from pandas.util import hash_array

from ecb_dask.algorithms.stages import checkpoint_key
from ecb_dask.blocks import Executor, Rows, task
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.labels.sources import match_ids
from ecb_dask.io.labels.tables import id_text
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.workflow.checkpoints import CheckpointFolder
from ecb_dask.workflow.folder import DATA_KEY
from ecb_dask.workflow.record.state import Identity
from ecb_dask.workflow.same_data import row_sums


def identities_at(
    rows: Iterable[int], dataset: Dataset, executor: Executor, checksums: list[int] | None = None
) -> dict[int, Identity]:
    """Return the id and checksum of some rows. Their blocks are read unless the `checksums` are known."""
    wanted = sorted(rows)
    checksums = checksums or checksums_at(np.array(wanted, np.int64), dataset.rows, executor)
    ids = _unique_ids_at(wanted, dataset.ids, executor)
    return dict(zip(wanted, map(Identity, ids, checksums), strict=True))


class LabelledRowChecksums:
    """A transform that takes some rows' checksums as a fit reads their blocks, which spares it a pass."""

    def __init__(
        self, wanted: Iterable[int], rows: Rows, checkpoints: CheckpointFolder, data_key: str
    ) -> None:
        self.wanted, self.checkpoints = np.array(sorted(wanted), np.int64), checkpoints
        self.starts = rows.bounds[_blocks_with(self.wanted, rows)].tolist()
        self.weights = _weights(rows) if self.starts else np.empty(0, np.uint64)
        self.key = checkpoint_key(DATA_KEY, data_key, self.wanted)

    def __call__(self, block: Matrix, first_row: int, _: Array | None) -> Matrix:
        if first_row in self.starts and not self.checkpoints.has(key := f"{self.key}-{first_row}"):
            self.checkpoints.add(key, _chosen(block, first_row, self.weights, self.wanted))
        return block

    def identities(self, dataset: Dataset, executor: Executor) -> dict[int, Identity]:
        """Return the rows' identities. If the fit reused its stages and read no blocks, they are read now."""
        parts = executor.compute(
            [task("identify", self.checkpoints.get, f"{self.key}-{i}") for i in self.starts]
        )
        known = None if any(part is None for part in parts) else _joined(parts)
        return identities_at(self.wanted.tolist(), dataset, executor, known)


def find_rows(known: Mapping[int, Identity], dataset: Dataset, executor: Executor) -> dict[int, int]:
    """Return the present number of each known row. One that is gone or has a duplicate is left out."""
    found: dict[int, list[int]] = {}
    if dataset.ids is not None and (wanted := list({own.id for own in known.values() if own.id})):
        with_id = defaultdict[str, list[int]](list)
        for row, place in np.column_stack(match_ids(dataset.ids, wanted, executor)).tolist():
            with_id[wanted[place]].append(row)
        found = {row: with_id[identity.id] for row, identity in known.items() if identity.id}
    doubtful = {row: identity.checksum for row, identity in known.items() if len(found.get(row, [0, 0])) > 1}
    inside = np.array(sorted(row for row in doubtful if 0 <= row < dataset.rows.n_rows), np.int64)
    checksums = dict(zip(inside.tolist(), checksums_at(inside, dataset.rows, executor), strict=True))
    if all(
        checksums.get(row) == checksum and row in found.get(row, [row]) for row, checksum in doubtful.items()
    ):
        found |= {row: [row] for row in doubtful}
    elif dataset.grid is not None:  # Pixels are not sorted, and many have equal values.
        found |= {row: [row] * (checksums.get(row) == checksum) for row, checksum in doubtful.items()}
    else:
        alike = rows_with_checksums(doubtful.values(), dataset.rows, executor)
        for row, checksum in doubtful.items():
            twins = alike.get(checksum, [])
            twins = [twin for twin in found[row] if twin in twins] if row in found else twins
            found[row] = [row] if row in twins else twins
    claims = Counter(matches[0] for matches in found.values() if len(matches) == 1)
    return {
        row: matches[0] for row, matches in found.items() if len(matches) == 1 and claims[matches[0]] == 1
    }


def rows_with_checksums(
    checksums: Iterable[int | None], rows: Rows, executor: Executor
) -> dict[int | None, list[int]]:
    """Find all the rows that have each checksum, in one pass over the data."""
    wanted = np.array(sorted({checksum for checksum in checksums if checksum is not None}), np.uint64)
    found = defaultdict[int | None, list[int]](list)
    for checksum, row in chain(*executor.compute(rows.map("identify", _matching, _weights(rows), wanted))):
        found[checksum].append(row)
    return found


def _weights(rows: Rows) -> Array:
    """Return a weight for each column, from its name if it has one.

    A checksum then ignores the columns' order, and a new category's column of zeros.
    """
    names = np.array(rows.feature_names, object) if rows.feature_names else np.arange(1, rows.n_features + 1)
    return np.asarray(hash_array(names, categorize=False) | np.uint64(1))


def _row_checksums(block: Matrix, weights: Array) -> Array:
    """Return each row's checksum, in which an empty cell and -0.0 count as 0."""
    return row_sums(block, weights, as_zero=lambda values: np.isnan(values) | (values == 0))


def checksums_at(wanted: Array, rows: Rows, executor: Executor) -> list[int]:
    blocks = _blocks_with(wanted, rows)
    return _joined(executor.compute(rows.map("identify", _chosen, _weights(rows), wanted, blocks=blocks)))


def _joined(parts: list[Array]) -> list[int]:
    return [checksum for part in parts for checksum in part.tolist()]


def _blocks_with(wanted: Array, rows: Rows) -> list[int]:
    return np.flatnonzero(np.diff(np.searchsorted(wanted, rows.bounds))).tolist()


def _chosen(block: Matrix, first_row: int, weights: Array, wanted: Array) -> Array:
    """Return the checksums of those of the sorted `wanted` rows that lie in the block."""
    low, high = np.searchsorted(wanted, [first_row, first_row + block.shape[0]])
    return _row_checksums(block[wanted[low:high] - first_row], weights)


def _matching(block: Matrix, first_row: int, weights: Array, wanted: Array) -> list[tuple[int, int]]:
    checksums = _row_checksums(block, weights)
    places = np.flatnonzero(np.isin(checksums, wanted, kind="sort"))  # NumPy 2.0's table overflows
    return list(zip(checksums[places].tolist(), (first_row + places).tolist(), strict=True))


def _unique_ids_at(rows: list[int], ids: Column | None, executor: Executor) -> list[str | None]:
    """Return each row's id, or None where it has none or shares it with another row."""
    if ids is None or not rows:
        return [None] * len(rows)
    cells = ids.take(np.array(rows), executor)
    wanted = pd.Index(np.ma.compressed(cells)).unique()
    counts = sum(ids.scan("ids", executor, _count_equal, wanted), Counter[object]())
    return [id_text(cell) or None if counts[cell] == 1 else None for cell in cells.tolist()]


def _count_equal(ids: Array, _: int, wanted: pd.Index) -> Counter[object]:
    present = np.ma.compressed(ids)
    return Counter(present[wanted.get_indexer(pd.Index(present)) >= 0].tolist())

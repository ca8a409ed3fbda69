"""A result belongs to one version of its data. This tells that version from any other.

A store's listing is the quick test, but a touch or a copy changes it too. So a fit also sums up the numbers
that it reads, which costs it no pass of its own.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from pandas.util import hash_array

from ecb_dask.blocks import Executor, Lazy, Rows, task
from ecb_dask.errors import InputError
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.data.readers.formats import find_files
from ecb_dask.io.locations import digest, locate
from ecb_dask.io.results.checksums import FILES_A_TASK
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.workflow.checkpoints import CheckpointFolder

SMALL_VALUES = 2**22  # so few are quickly read again, so their listing is never taken on trust
REPEATED_BLOCKS = 16  # that are predicted again, for a run with no checksum
ROUNDING, TIED_SHARE = 0.02, 0.005  # on another CPU, answers differ a little, and a few tied ones by more


class DataChanged(InputError):
    """Whatever was worked out from the data so far may mix two versions of it."""


class Listing:
    """The files of some data, with their sizes and times. Take it before the data is opened."""

    def __init__(self, path: str, labels: Sequence[str] = ()) -> None:
        self.path, self.labels = locate(path), labels
        self.files = self._files()

    @property
    def digest(self) -> str:
        return digest(sorted(self.files.items()))

    def has_changed(self, output: str) -> bool:
        """`output` is the folder that is being written, which may lie inside the data's."""
        differences = self._files().items() ^ self.files.items()
        return any(not name.startswith(f"{output}/") for name, _ in differences)

    def _files(self) -> dict[str, tuple[str, ...]]:
        try:
            return dict(find_files(self.path, self.labels)[1])
        except Exception:  # Opening the data names the cause.
            return {}


@dataclass(frozen=True)
class BlockChecksums:
    """Kept among the checkpoints as each block is first read, so that a resumed fit has them too."""

    checkpoints: CheckpointFolder
    key: str

    def get(self, start: int, stop: int) -> int | None:
        key = f"{self.key}-{start}-{stop}"
        return self.checkpoints.load(key) if self.checkpoints.has(key) else None

    def note(self, block: Matrix, first_row: int) -> int:
        stop = first_row + block.shape[0]
        found, first_found = _block_checksum(block, first_row), self.get(first_row, stop)
        if first_found is None:
            with suppress(FileNotFoundError):  # a task that outlasts a refused fit must not remake its folder
                self.checkpoints.save(f"{self.key}-{first_row}-{stop}", found, make_folder=False)
        elif found != first_found:
            raise DataChanged(f"rows {first_row:,} to {stop - 1:,} differ from when they were first read")
        return found

    def total(self, rows: Rows, executor: Executor) -> str:
        """The `data_checksum` of the rows as they were first read."""
        spans = list(pairwise(rows.bounds.tolist()))
        batches = [spans[first : first + FILES_A_TASK] for first in range(0, len(spans), FILES_A_TASK)]
        known = list(chain(*executor.compute([task("checksum", self._get_all, own) for own in batches])))
        unread = [number for number, found in enumerate(known) if found is None]
        rest = executor.compute(rows.map("checksum", self.note, blocks=unread))
        return _total([found or 0 for found in known] + rest)

    def _get_all(self, spans: list[tuple[int, int]]) -> list[int | None]:
        return [self.get(*span) for span in spans]


@dataclass(frozen=True, eq=False, kw_only=True)
class WatchedRows(Rows):
    """Every pass over them finds the same numbers, or raises `DataChanged`."""

    plain: Rows
    checksums: BlockChecksums
    witness: Callable[[Matrix, int], None]  # is shown each block, and its first row, as it is read

    @classmethod
    def of(
        cls, rows: Rows, checksums: BlockChecksums, witness: Callable[[Matrix, int], None]
    ) -> "WatchedRows":
        return cls(**rows.facts, plain=rows, checksums=checksums, witness=witness)

    def map(self, name: str, function: Callable[..., Any], *shared: Any, **options: Any) -> list[Lazy]:
        watched = partial(_watched, self.checksums, function)
        return self.plain.map(name, watched, self.witness, *shared, **options)


def is_small(rows: Rows) -> bool:
    return rows.n_rows * rows.n_features <= SMALL_VALUES


def data_checksum(rows: Rows, executor: Executor) -> str:
    """Of every number and its place. It does not depend on the format, the chunks or the blocks."""
    return _total(executor.compute(rows.map("checksum", _block_checksum)))


def has_identifiers_of(dataset: Dataset, predictions: Predictions, executor: Executor) -> bool:
    """Whether each row has the id, or each pixel the coordinates, that its prediction has."""
    if (grid := dataset.grid) is not None:
        return grid.shape == predictions.shape and all(
            np.array_equal(grid.coords[dim].values, predictions.arrays[dim][:])
            for dim in grid.dims
            if dim in predictions.arrays and grid.coords[dim].dtype.kind in "iuf"  # dates are stored encoded
        )
    if dataset.ids is None or "id" not in predictions.arrays:
        return True
    return all(dataset.ids.scan("ids", executor, _same_ids, predictions))


def gets_answers_of(dataset: Dataset, estimator: Any, predictions: Predictions, executor: Executor) -> bool:
    """For a run with no checksum: whether its model still answers blocks from all over the data as it did."""
    bounds = dataset.rows.bounds.tolist()
    numbers = np.unique(np.linspace(0, len(bounds) - 2, REPEATED_BLOCKS).round().astype(int)).tolist()
    answers = predict_blocks(dataset.rows, estimator.model_, estimator.labels_, numbers)
    given = estimator.labels_.rows
    checks = [
        task("checksum", _same_answers, answer, bounds[number], predictions, given)
        for number, answer in zip(numbers, answers, strict=True)
    ]
    return all(executor.compute(checks))


def _watched(
    checksums: BlockChecksums,
    function: Callable[..., Any],
    block: Matrix,
    first_row: int,
    witness: Callable[[Matrix, int], None],
    *arguments: Any,
) -> Any:
    checksums.note(block, first_row)
    witness(block, first_row)
    return function(block, first_row, *arguments)


def _block_checksum(block: Matrix, first_row: int) -> int:
    """A sum over rows, modulo 2⁶⁴, of a hash of each row's number and values."""
    column_weights = hash_array(np.arange(1, block.shape[1] + 1)) | np.uint64(1)
    if sp.issparse(block):
        bits = sp.csr_array((_bits(block.data).astype(np.uint64), block.indices, block.indptr), block.shape)
        contents = bits @ column_weights
    else:
        contents = np.einsum("ij,j->i", _bits(block), column_weights)
    places = hash_array(np.arange(first_row, first_row + block.shape[0]))
    return int(hash_array(contents + places).sum())


def _bits(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False).view(np.uint32)


def _total(checksums: list[int]) -> str:
    return f"{sum(checksums) % 2**64:016x}"


def _same_ids(ids: Array, first_row: int, predictions: Predictions) -> bool:
    present = ~np.ma.getmaskarray(ids)
    now, then = np.ma.getdata(ids)[present], predictions.read("id", first_row, first_row + len(ids))[present]
    if now.dtype.kind in "iuf" and then.dtype.kind in "iuf":
        return np.array_equal(now, then, equal_nan=True)
    return list(map(as_text, now)) == list(map(as_text, then))


def _same_answers(answer: Any, first_row: int, predictions: Predictions, given: Array) -> bool:
    rows = first_row + np.arange(len(answer.proba))
    now = np.column_stack([answer.proba, answer.novelty])
    then = np.column_stack([predictions.read(name, first_row, rows[-1] + 1) for name in ("proba", "novelty")])
    differs = ~np.isclose(now, then, rtol=0, atol=ROUNDING, equal_nan=True).all(axis=1)
    return bool(np.mean(differs & ~np.isin(rows, given)) <= TIED_SHARE)

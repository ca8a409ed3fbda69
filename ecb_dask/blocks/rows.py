"""A data set as blocks of rows, whatever holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import getitem
from typing import TYPE_CHECKING, Any, TypeAlias

import dask
import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks.batch import Batch
from ecb_dask.blocks.executor import Executor
from ecb_dask.blocks.fusion import fused_chunks
from ecb_dask.blocks.tasks import Lazy, share, task, tree_reduce
from ecb_dask.blocks.weak import WeakLabels
from ecb_dask.kernels.arrays import Array, Matrix, canonical, dense, is_among, stack_rows
from ecb_dask.kernels.kinds import Span

if TYPE_CHECKING:
    import dask.array as da

BLOCK_BYTES = 2**24
MAX_BLOCK_ROWS = 2**16
MIN_SPLIT_ROWS = 2**12  # smaller blocks are made only to stay within BLOCK_BYTES
RUN_BLOCKS = 16  # that one task takes in turn, where there are many
MIN_RUNS = 32  # so that every worker has some
FULL_SHARE = 1 / 3  # of cells, from which a sparse block is hardly smaller than a dense one, and far slower
SPARSE_ROW_VALUES = 1024  # the most that a sparse row is assumed to weigh, in float32 values

# It takes a block, the number of its first row, and its rows' batches or None, and gives a block as large.
Transform: TypeAlias = Callable[[Matrix, int, Any], Matrix]


def block_bounds(n_rows: int, n_features: int, sparse: bool = False) -> Array:
    """Return where blocks start and end. Only the shape decides, so that chunking cannot change a result."""
    width = min(n_features, SPARSE_ROW_VALUES) if sparse else n_features
    most = min(BLOCK_BYTES // (4 * max(width, 1)), MAX_BLOCK_ROWS, max(n_rows // 4, MIN_SPLIT_ROWS))
    return np.append(np.arange(0, n_rows, 1 << max(most.bit_length() - 1, 0)), n_rows)


class Source(ABC):
    """Rows that can be read by range. It travels to the workers, so it is small and holds no open file."""

    n_rows: int
    n_features: int
    sparse: bool = False
    bounds: Array | None = None  # from 0 to `n_rows`, of the stretches that can only be decoded whole

    @abstractmethod
    def read(self, start: int, stop: int) -> Matrix:
        """Read rows `start:stop` in their own numeric type, dense or CSR, with NaN for a missing cell."""

    def ready(self) -> Lazy:
        """Return a task that gives this source, after any work that must come before its first read."""
        return share(self, "source")


@dataclass(eq=False)
class KeptRows:
    """Some rows that stay on the workers once they are read. A pass over all of X may read them along."""

    name: str  # of the tasks that read them
    numbers: Array  # in order
    executor: Executor
    matrix: Lazy | None = None


@dataclass(frozen=True, eq=False)
class Rows:
    """A lazy matrix. Every `map` is one pass, which decodes each of the input's chunks once.

    `fingerprint` changes whenever the data may have; without one, no stored stage is reused.
    """

    n_rows: int
    n_features: int
    sparse: bool = False
    in_memory: bool = False
    fingerprint: str | None = None
    feature_names: tuple[str, ...] | None = None
    kinds: tuple[Span, ...] | None = None  # of the columns, where a table's types tell them
    grid: tuple[int, int] | None = None  # an image's height and width; its pixels are the rows, line by line
    batch: Batch | None = None
    weak: WeakLabels | None = None
    new: bool | Lazy = False  # whether they are other rows than those that the model was fitted on
    source: Source | None = None
    chunks: Sequence[Lazy] = ()  # in place of a source
    chunk_bounds: Array | None = None
    transforms: tuple[Transform, ...] = ()  # applied in turn to every block, as it is read
    kept: tuple[KeptRows, ...] = ()  # from which `take` can serve

    @classmethod
    def from_source(cls, source: Source, **facts: Any) -> "Rows":
        shape = source.n_rows, source.n_features
        return cls(*shape, source.sparse, source=source, chunk_bounds=source.bounds, **facts)

    @classmethod
    def from_matrix(cls, X: Matrix, **facts: Any) -> "Rows":
        """Wrap a NumPy or SciPy array. Its blocks can also be sent to a cluster, one in each task."""
        X = _as_matrix(X)
        sparse = sp.issparse(X) and X.nnz < FULL_SHARE * X.shape[0] * X.shape[1]
        bounds = block_bounds(X.shape[0], X.shape[1], sparse)
        chunks = [task("read", _as_matrix if sparse else dense, X[a:b]) for a, b in pairwise(bounds)]
        return cls.from_chunks(chunks, bounds, X.shape[1], sparse=sparse, in_memory=True, **facts)

    @classmethod
    def from_dask(cls, X: "da.Array", **facts: Any) -> "Rows":
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        grid = fused_chunks(X)
        chunks = [row[0] if len(row) == 1 else task("read", _join_columns, list(row)) for row in grid]
        bounds = np.cumsum([0, *X.chunks[0]])
        return cls.from_chunks(chunks, bounds, int(X.shape[1]), sparse=sp.issparse(X._meta), **facts)

    @classmethod
    def from_chunks(cls, chunks: Sequence[Lazy], bounds: Array, n_features: int, **facts: Any) -> "Rows":
        """Wrap lazy matrices, of which `chunks[i]` holds rows `bounds[i]:bounds[i + 1]`."""
        return cls(int(bounds[-1]), n_features, chunks=chunks, chunk_bounds=np.asarray(bounds), **facts)

    def transformed(self, transform: Transform) -> "Rows":
        """Return these rows, with one more step applied to each block as it is read."""
        return replace(self, transforms=(*self.transforms, transform), kept=())

    def keeping(self, name: str, rows: Array, executor: Executor) -> "Rows":
        """Return a copy that reads the sorted `rows` only once, however often they are taken."""
        return replace(self, kept=(*self.kept, KeptRows(name, rows, executor)))

    def as_blocks(self) -> list[Lazy]:
        return self.map("read", _block)

    @property
    def bounds(self) -> Array:
        return block_bounds(self.n_rows, self.n_features, self.sparse)

    def map(
        self,
        name: str,
        function: Callable[..., Any],
        *shared: Any,
        blocks: Iterable[int] | None = None,
        each: Sequence[Any] | None = None,
    ) -> list[Lazy]:
        """Return a task `function(block, first_row, *shared)` for every block, or for those in `blocks`.

        The graph holds each of `shared` once. `each` has one more argument, passed last, for every task.
        """
        bounds = self.bounds.tolist()
        numbers = range(len(bounds) - 1) if blocks is None else list(blocks)
        constants = [value if isinstance(value, Lazy) else share(value) for value in shared]
        source = None if self.source is None else self.source.ready()
        transforms = share(self.transforms) if self.transforms else None
        decoded: dict[int, Lazy] = dict(enumerate(self.chunks))
        tasks = []
        for position, number in enumerate(numbers):
            start, stop = bounds[number], bounds[number + 1]
            extra = [] if each is None else [each[position]]
            codes = self.batch.codes(start, stop) if self.batch and self.transforms else None
            reading = source, self._pieces(start, stop, source, decoded), transforms, codes
            tasks.append(task(name, _apply, function, *reading, start, *constants, *extra))
        return tasks

    @property
    def run_length(self) -> int:
        """How many consecutive blocks one task takes, so that the scheduler's work stays small."""
        return RUN_BLOCKS if len(self.bounds) > MIN_RUNS * RUN_BLOCKS else 1

    def map_runs(
        self,
        name: str,
        function: Callable[..., Any],
        combine: Callable[[list[Any]], Any],
        *shared: Any,
        runs: Sequence[range] | None = None,
    ) -> list[Lazy]:
        """Apply `function` as `map` does, and `combine` the results of each run of consecutive blocks."""
        n_blocks, length = len(self.bounds) - 1, self.run_length
        runs = runs or [range(first, min(first + length, n_blocks)) for first in range(0, n_blocks, length)]
        if self.fuses:
            return self.fused(name, _reduce_run, [(run,) for run in runs], name, function, combine, *shared)
        parts = self.map(name, function, *shared)
        return [tree_reduce(name, combine, parts[run.start : run.stop]) for run in runs]

    @property
    def fuses(self) -> bool:
        """Whether a run's task may read for itself. A chunk that two runs share is then decoded by both."""
        if self.source is None or self.weak is not None or self.batch is not None or self.run_length == 1:
            return False
        chunk_rows = 0 if self.chunk_bounds is None else np.diff(self.chunk_bounds).max()
        return bool(4 * chunk_rows <= self.run_length * self.bounds[1])

    def fused(self, name: str, build: Callable[..., Lazy], runs: Sequence[tuple], *shared: Any) -> list[Lazy]:
        """Return one task for each run, which computes the tasks of `build(rows, *run, *shared)` itself."""
        rows, ready = share(replace(self, kept=())), self.source and self.source.ready()
        constants = [value if isinstance(value, Lazy) else share(value) for value in shared]
        return [task(name, _build_and_compute, ready, build, rows, *run, *constants) for run in runs]

    def take(self, name: str, rows: Array) -> Lazy:
        """Return a task that gives these rows as one matrix. `rows` must be sorted."""
        if kept := next((kept for kept in self.kept if is_among(rows, kept.numbers).all()), None):
            if kept.matrix is None:
                [kept.matrix] = kept.executor.persist([replace(self, kept=()).take(kept.name, kept.numbers)])
            return task(name, getitem, kept.matrix, np.searchsorted(kept.numbers, rows))
        cuts = np.searchsorted(rows, self.bounds)
        blocks = np.flatnonzero(np.diff(cuts))
        parts = self.map(name, _select, blocks=blocks, each=[rows[cuts[i] : cuts[i + 1]] for i in blocks])
        return tree_reduce(name, stack_rows, parts)

    def _pieces(
        self, start: int, stop: int, source: Lazy | None, decoded: dict[int, Lazy]
    ) -> list[Lazy | range]:
        """Describe a block as slices of decoded chunks, and ranges of rows that its own task reads.

        A chunk is sliced where it lies, so that only the slice travels to the block's worker.
        """
        if self.chunk_bounds is None:
            return [range(start, stop)]
        pieces: list[Lazy | range] = []
        first = int(np.searchsorted(self.chunk_bounds, start, "right")) - 1
        for i in range(first, int(np.searchsorted(self.chunk_bounds, stop))):
            low, high = int(self.chunk_bounds[i]), int(self.chunk_bounds[i + 1])
            if low == high:
                continue
            if low < start or high > stop:
                if i not in decoded:
                    decoded[i] = task("read", _read, source, low, high)
                pieces.append(task("slice", _sliced, decoded[i], max(start - low, 0), stop - low))
            elif source is None:
                pieces.append(decoded[i])
            elif pieces and isinstance(pieces[-1], range):
                pieces[-1] = range(pieces[-1].start, high)
            else:
                pieces.append(range(low, high))
        return pieces


def _build_and_compute(_: Source, build: Callable[..., Lazy], *arguments: Any) -> Any:
    return build(*arguments).compute(scheduler=dask.get, optimize_graph=False)


def _reduce_run(
    rows: Rows, run: range, name: str, function: Callable[..., Any], combine: Callable[..., Any], *shared: Any
) -> Lazy:
    return tree_reduce(name, combine, rows.map(name, function, *shared, blocks=run))


def _as_matrix(X: Any) -> Matrix:
    return canonical(X) if sp.issparse(X) else np.asarray(X)


def _join_columns(parts: list[Matrix]) -> Matrix:
    return sp.hstack(parts, format="csr") if sp.issparse(parts[0]) else np.hstack(parts)


def _read(source: Source, start: int, stop: int) -> Matrix:
    return _as_matrix(source.read(start, stop))


def _sliced(chunk: Matrix, start: int, stop: int) -> Matrix:
    return _as_matrix(chunk)[start:stop]


def _block(block: Matrix, _: int) -> Matrix:
    return block


def _apply(
    function: Callable[..., Any],
    source: Source,
    pieces: list[Matrix | range],
    transforms: Sequence[Transform] | None,
    codes: Array | None,
    first_row: int,
    *arguments: Any,
) -> Any:
    block = stack_rows(
        [_read(source, own.start, own.stop) if isinstance(own, range) else _as_matrix(own) for own in pieces]
    )
    # BLAS rounds differently for each memory order.
    block = block if sp.issparse(block) else np.ascontiguousarray(block)
    for transform in transforms or ():
        block = transform(block, first_row, codes)
    return function(block, first_row, *arguments)


def _select(block: Matrix, start: int, rows: Array) -> Matrix:
    return block[rows - start]

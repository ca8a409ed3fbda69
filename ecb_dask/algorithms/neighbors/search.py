"""Chooses how the rows are divided among tasks."""

from dataclasses import replace

from ecb_dask.algorithms.neighbors.index import Search
from ecb_dask.algorithms.neighbors.slabs import search_slabs
from ecb_dask.blocks import Executor, Lazy, Rows
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Matrix

SEARCHES = ("auto", "exact", "pynndescent")
TASK_BYTES = 2**26
TASK_ROWS = 2**18


def find_neighbors(
    rows: Rows,
    k: int,
    executor: Executor,
    *,
    seed: int,
    search: str = "auto",
    recall: float = 0.95,
    effort: int | None = None,
) -> list[Lazy]:
    """For each block, the indices and distances of its rows' k nearest other rows, nearest first.

    There are fewer than k only if there are fewer other rows. `recall` is the share of true neighbours to
    aim at; `effort`, if given, gives up recall rather than compare a dense row with more others than that.
    """
    if search not in SEARCHES:
        raise InputError(f"The neighbour search {search!r} does not exist: use one of {', '.join(SEARCHES)}.")
    wanted = Search(
        min(k, rows.n_rows - 1), search, 1 if search == "exact" else recall, effort, seed, rows.n_rows
    )
    capacity = _capacity(rows, executor)
    if rows.n_rows <= capacity:
        return search_slabs(rows, wanted, len(rows.bounds))
    return search_slabs(
        rows, replace(wanted, total_rows=0, method="auto"), max(capacity // int(rows.bounds[1]), 1)
    )


def _capacity(rows: Rows, executor: Executor) -> int:
    """The rows that one task may hold."""
    row_bytes = max(executor.compute(rows.map("weigh", _row_bytes))) if rows.sparse else 4 * rows.n_features
    return min(int(TASK_BYTES / row_bytes), TASK_ROWS)


def _row_bytes(block: Matrix, _: int) -> float:
    return 8 * block.nnz / block.shape[0] + 4

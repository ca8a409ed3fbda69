"""Chooses how the rows are divided among tasks."""

import warnings
from dataclasses import replace

from ecb_dask.algorithms.graph.search.blockwise import search_blockwise
from ecb_dask.algorithms.graph.search.index import Search
from ecb_dask.algorithms.graph.search.regional import plan_regions, search_regions
from ecb_dask.blocks import Executor, Lazy, Rows
from ecb_dask.errors import InputWarning
from ecb_dask.kernels.arrays import Matrix

TASK_BYTES = 2**26
TASK_ROWS = 2**18
MAX_SECTIONS = 32  # up to which all pairs of them are searched, if regions would lose too much


def find_neighbors(rows: Rows, search: Search, executor: Executor) -> list[Lazy]:
    """Return, for each block, the indices and distances of its rows' k nearest other rows, nearest first.

    There are fewer than k only if there are fewer other rows.
    """
    search = replace(search, k=min(search.k, rows.n_rows - 1), total_rows=rows.n_rows)
    row_bytes = max(executor.compute(rows.map("weigh", _row_bytes))) if rows.sparse else 4 * rows.n_features
    blocks, section_rows = len(rows.bounds) - 1, _capacity(row_bytes)
    if rows.n_rows <= section_rows:
        return search_blockwise(rows, search, blocks)

    blocks_per_section = max(section_rows // int(rows.bounds[1]), 1)
    capacity, recall = region_rows(row_bytes, search.k), search.recall
    plan = plan_regions(rows, search, capacity, executor) if recall < 1 and capacity < rows.n_rows else None
    sections_will_do = blocks <= MAX_SECTIONS * blocks_per_section and search.method == "auto"
    if plan is None or (plan.recall <= recall and sections_will_do):
        return search_blockwise(rows, replace(search, method="auto", total_rows=0), blocks_per_section)
    if plan.recall <= recall:
        message = (
            f"These rows have too little structure to divide, so only about {plan.recall:.0%} of their "
            "true neighbours can be found: reduce the number of features, or use the exact search."
        )
        warnings.warn(message, InputWarning, stacklevel=3)
    return search_regions(rows, search, plan)


def region_rows(row_bytes: float, k: int) -> int:
    """Return how many rows a region takes. It holds its answers too, and needs rows enough to choose from."""
    return max(_capacity(row_bytes + 8 * k), 4 * k)


def _capacity(row_bytes: float) -> int:
    """Return how many rows one task may hold."""
    return min(int(TASK_BYTES / row_bytes), TASK_ROWS)


def _row_bytes(block: Matrix, _: int) -> float:
    return 8 * block.nnz / block.shape[0] + 4

"""Searches every section of consecutive blocks for the neighbours of every block's rows.

This needs no shuffle, but its time is quadratic in the sections.
"""

from itertools import pairwise

import numpy as np

from ecb_dask.algorithms.graph.search.index import Index, Search
from ecb_dask.blocks import Lazy, Rows, task
from ecb_dask.kernels.arrays import Array, Matrix, stack_rows
from ecb_dask.kernels.inverted_lists import BATCH
from ecb_dask.kernels.neighbors import Neighbors, closest


def search_blockwise(rows: Rows, search: Search, blocks_per_section: int) -> list[Lazy]:
    blocks, starts = rows.as_blocks(), rows.bounds.tolist()
    # A batch of dense queries visits every cell whatever its size, so small blocks ask together.
    together = 1 if rows.sparse else max(min(BATCH // starts[1], len(blocks) // 2, blocks_per_section), 1)
    lists: dict[int, Lazy] = {}
    for first in range(0, len(blocks), blocks_per_section):
        index = task("neighbours", _index, blocks[first : first + blocks_per_section], search)
        for i in range(0, len(blocks), together):
            asking = lists.get(i), blocks[i : i + together], starts[i]
            lists[i] = task("neighbours", _improve, *asking, index, starts[first], search.k, rows.n_rows)
    leaders = [i - i % together for i in range(len(blocks))]
    return [
        task("neighbours", _part, lists[leader], slice(start - starts[leader], stop - starts[leader]))
        for leader, (start, stop) in zip(leaders, pairwise(starts), strict=True)
    ]


def row_numbers(start: int, count: int, n_rows: int) -> Array:
    return np.arange(start, start + count, dtype=np.int32 if n_rows < 2**31 else np.int64)


def _index(blocks: list[Matrix], search: Search) -> Index:
    return Index(stack_rows(blocks), search)


def _part(found: Neighbors, rows: slice) -> Neighbors:
    return found[0][rows], found[1][rows]


def _improve(
    known: Neighbors | None, blocks: list[Matrix], start: int, index: Index, first: int, k: int, n_rows: int
) -> Neighbors:
    """Merge what is known of some blocks' neighbours with those in the section that begins at row `first`."""
    block = stack_rows(blocks)
    numbers = row_numbers(start, block.shape[0], n_rows)
    found, distances = index.neighbors(block, numbers - first)
    new = found.astype(numbers.dtype) + first, distances
    return closest([new] if known is None else [known, new], k, without=numbers)

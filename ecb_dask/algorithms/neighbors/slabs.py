"""Every block against every slab of consecutive blocks: no shuffle, but quadratic in the slabs."""

import numpy as np

from ecb_dask.algorithms.neighbors.index import Index, Search
from ecb_dask.blocks import Lazy, Rows, task
from ecb_dask.kernels.arrays import Array, Matrix, stack_rows
from ecb_dask.kernels.neighbors import Neighbors, closest


def search_slabs(rows: Rows, search: Search, blocks_per_slab: int) -> list[Lazy]:
    blocks, starts = rows.map("read", _block), rows.bounds[:-1].tolist()
    lists: list[Lazy | None] = [None] * len(blocks)
    for first in range(0, len(blocks), blocks_per_slab):
        index = task("neighbours", _index, blocks[first : first + blocks_per_slab], search)
        lists = [
            task("neighbours", _improve, known, block, start, index, starts[first], search.k, rows.n_rows)
            for known, block, start in zip(lists, blocks, starts, strict=True)
        ]
    return [known for known in lists if known is not None]


def row_numbers(start: int, count: int, n_rows: int) -> Array:
    return np.arange(start, start + count, dtype=np.int32 if n_rows < 2**31 else np.int64)


def _block(block: Matrix, _: int) -> Matrix:
    return block


def _index(blocks: list[Matrix], search: Search) -> Index:
    return Index(stack_rows(blocks), search)


def _improve(
    known: Neighbors | None, block: Matrix, start: int, index: Index, first: int, k: int, n_rows: int
) -> Neighbors:
    """Merge what is known of a block's neighbours with those in the slab that begins at row `first`."""
    own = row_numbers(start, block.shape[0], n_rows)
    found, distances = index.neighbors(block, own - first)
    new = found.astype(own.dtype) + first, distances
    return closest([new] if known is None else [known, new], k, without=own)

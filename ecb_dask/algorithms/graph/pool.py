"""The pool's sample: the uniform sample of the rows that the views are weighed on.

It is the whole pool, unless `large_pool` extends that.
"""

from functools import reduce
from operator import add, itemgetter

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.embedding.spectral import block_gram
from ecb_dask.algorithms.settings import SAMPLED_POOL_ROWS, Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.blocks import Lazy, Rows, task, tree_reduce
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, distinct_rows
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import is_member, sample_members
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored


@stored("membership")
class Membership:
    """Which rows are in a uniform sample of `size` of them. Every block finds its own alone."""

    n_rows: int
    size: int
    seed: int

    def within(self, start: int, stop: int) -> Array:
        """Those in `start:stop`, counted from `start`."""
        return sample_members(self.seed, "pool", self.n_rows, self.size, start, stop)[1] - start

    def holds(self, rows: Array) -> Array:
        return is_member(self.seed, "pool", self.n_rows, self.size, rows)


@stored("pool-block")
class PoolBlock:
    """Repeats are left out, since they would be each other's only neighbours."""

    rows: Array
    points: Array
    weights: Matrix  # Z
    kept: Array  # which of the sampled rows that have an answer these are


@stored("pool")
class Pool:
    blocks: list[Lazy]  # one PoolBlock
    sizes: tuple[int, ...]
    membership: Membership
    gram: Matrix  # ZᵀZ, which the same pass sums


@stage("landmarks", reads=("structure", "seed"), blocks=PoolBlock)
def collect_pool(stages: Stages, rows: Rows, embedding: Embedding, size: int, settings: Settings) -> Pool:
    n, seed = rows.n_rows, settings.seed
    # A hundred rows a landmark tell ZᵀZ well enough. The thesis sums it over all.
    summed = Membership(n, n if settings.structure == "lsc" else min(n, SAMPLED_POOL_ROWS), seed)
    membership = Membership(n, size, seed)
    shared = embedding.space, embedding.landmarks, membership, summed
    parts = rows.map_runs("landmarks", _weigh_block, _joined, *shared)
    whole = tree_reduce("landmark-gram", _joined, parts)
    block = task("pool", pool_block, task("pool", itemgetter(1), whole))
    also = [task("landmark-gram", itemgetter(0), whole), task("pool", _size, block)]
    blocks, (gram, counted) = stages.keep_blocks(PoolBlock, [block], also, watch=parts)
    if counted < 2:
        raise InputError(
            'too few rows of the pool have all their cells: raise pool_size, or set missing="impute"'
        )
    return Pool(blocks, (counted,), membership, gram * (n / summed.size))


def _weigh_block(
    block: Matrix, start: int, space: Space, landmarks: Array, membership: Membership, summed: Membership
) -> tuple[Matrix, Records]:
    pooled, counted = (own.within(start, start + block.shape[0]) for own in (membership, summed))
    chosen = np.union1d(pooled, counted) if len(counted) else np.union1d(pooled, [0])
    features, answered = space.scaling.features(block if len(chosen) == block.shape[0] else block[chosen])
    inputs = Inputs(features, space, landmarks)
    kept = np.flatnonzero(answered & np.isin(chosen, pooled))
    records = start + chosen[kept], inputs.points[kept], inputs.weights[kept]
    return block_gram(inputs, answered & np.isin(chosen, counted)), records


def _joined(parts: list[tuple[Matrix, Records]]) -> tuple[Matrix, Records]:
    grams, records = zip(*parts, strict=True)
    return reduce(add, grams), join(list(records))


def pool_block(sampled: Records) -> PoolBlock:
    rows, points, weights = sampled
    kept = distinct_rows(np.round(points / repeat_grid(points)) + 0)[0]
    return PoolBlock(rows[kept], points[kept], weights[kept], kept)


def repeat_grid(points: Array) -> float:
    """Equal rows give points that differ by rounding, far less than this. Points are centred already."""
    return 1e-4 * ((len(points) and float(np.median(np.abs(points).max(axis=1)))) or 1)


def _size(block: PoolBlock) -> int:
    return len(block.rows)


def attach(block: PoolBlock, rows: Array, points: Array) -> Array:
    """Each labelled row's place in the pool block: its own if it is there, or else its nearest row's."""
    places = np.minimum(np.searchsorted(block.rows, rows), len(block.rows) - 1)
    outside = block.rows[places] != rows
    if outside.any():
        places[outside] = nearest(points[outside], block.points, 1)[0][:, 0]
    return places

"""The pool: a uniform sample of the rows that lives on the workers, in blocks that are samples themselves."""

from operator import itemgetter

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.embedding.spectral import block_gram, total_gram
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.blocks import Lazy, Rows, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, distinct_rows
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import keyed_integers, sample_members
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored


@stored("membership")
class Membership:
    """Which rows are in the pool, and in which of its blocks."""

    n_rows: int
    size: int
    n_blocks: int
    seed: int

    def within(self, start: int, stop: int) -> tuple[Array, Array]:
        """The pool's rows in `start:stop`, counted from `start`, and each one's block."""
        members, rows = sample_members(self.seed, "pool", self.n_rows, self.size, start, stop)
        # Members are dealt out like cards, each deal starting at a random block.
        first = keyed_integers(self.seed, "deal", members // self.n_blocks) % self.n_blocks
        return rows - start, (members + first) % self.n_blocks


@stored("pool-block")
class PoolBlock:
    """Repeats are left out, since they would be each other's only neighbours."""

    rows: Array
    points: Array
    weights: Matrix  # Z
    kept: Array  # which of the rows that were dealt to it these are


@stored("pool")
class Pool:
    blocks: list[Lazy]  # of PoolBlock
    sizes: tuple[int, ...]
    membership: Membership
    gram: Matrix  # ZᵀZ over all rows, which the same pass sums


@stage("landmarks", reads=("pool_size", "seed"), blocks=PoolBlock)
def collect_pool(stages: Stages, rows: Rows, embedding: Embedding, settings: Settings) -> Pool:
    n = rows.n_rows
    membership = Membership(n, settings.pool_rows(n), settings.pool_blocks(n), settings.seed)
    parts = rows.map("landmarks", _weigh_block, embedding.space, embedding.landmarks, membership)
    gram = total_gram([task("landmark-gram", itemgetter(0), part) for part in parts])
    dealt = shuffle("pool", [task("pool", itemgetter(1), part) for part in parts], membership.n_blocks)
    blocks = [task("pool", pool_block, records) for records in dealt]
    sizes = [task("pool", _size, block) for block in blocks]
    blocks, (total, *counted) = stages.keep_blocks(PoolBlock, blocks, [gram, *sizes], watch=parts)
    if min(counted) < 2:
        raise InputError(
            'too few rows of the pool have all their cells: raise pool_size, or set missing="impute"'
        )
    return Pool(blocks, tuple(counted), membership, total)


def _weigh_block(
    block: Matrix, start: int, space: Space, landmarks: Array, membership: Membership
) -> tuple[Matrix, Records]:
    features, answered = space.scaling.features(block, start)
    inputs = Inputs(features, space, landmarks)
    chosen, homes = membership.within(start, start + len(answered))
    chosen, homes = chosen[answered[chosen]], homes[answered[chosen]]
    return block_gram(inputs, answered), (
        homes,
        start + chosen,
        inputs.points[chosen],
        inputs.weights[chosen],
    )


def pool_block(dealt: Records) -> PoolBlock:
    _, rows, points, weights = dealt
    # Equal rows give points that differ by rounding. Points are centred already.
    grid = 1e-4 * np.median(np.abs(points).max(axis=1)) if len(rows) else 0
    kept = distinct_rows(np.round(points / (grid or 1e-4)) + 0)[0]
    return PoolBlock(rows[kept], points[kept], weights[kept], kept)


def _size(block: PoolBlock) -> int:
    return len(block.rows)


def attach(block: PoolBlock, rows: Array, points: Array) -> Array:
    """Each labelled row's place in the pool block: its own if it is there, or else its nearest row's."""
    places = np.minimum(np.searchsorted(block.rows, rows), len(block.rows) - 1)
    outside = block.rows[places] != rows
    if outside.any():
        places[outside] = nearest(points[outside], block.points, 1)[0][:, 0]
    return places

"""The pool's sample: a uniform sample of the rows, on which the views are weighed.

It is the whole pool, unless `large_pool` extends it.
"""

from operator import attrgetter

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.embedding.spectral import gram_of
from ecb_dask.algorithms.settings import Settings, rows_within
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.blocks import Lazy, Rows, share, slices, task, tree_reduce
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator, is_member, keyed_integers, sample_members
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored

SIDE_BITS = 8


@stored("membership")
class Membership:
    """Says which rows are in a uniform sample of `size` rows. Each block can find its members alone."""

    n_rows: int
    size: int
    seed: int

    @property
    def rows(self) -> Array:
        return sample_members(self.seed, "pool", self.n_rows, self.size)[1]

    def fits_a_task(self, rows: Rows) -> bool:
        """Tell whether the members are a part of the data whose raw rows one task may hold."""
        return rows_within(rows, self.size) == self.size < self.n_rows

    def holds(self, rows: Array) -> Array:
        return is_member(self.seed, "pool", self.n_rows, self.size, rows)

    def take(self, block: Matrix, start: int) -> tuple[Array, Matrix]:
        """Return the numbers and the values of a block's members."""
        rows = sample_members(self.seed, "pool", self.n_rows, self.size, start, start + block.shape[0])[1]
        return rows, block if len(rows) == block.shape[0] else block[rows - start]


def answered_inputs(rows: Array, raw: Matrix, space: Space, landmarks: Array) -> tuple[Array, Inputs]:
    """Return the numbers and the inputs of those rows that get an answer."""
    features, answered = space.scaling.features(raw)
    return rows[answered], Inputs(features if answered.all() else features[answered], space, landmarks)


@stored("pool-block")
class PoolBlock:
    """The sampled rows as nodes. Repeats share a node, or they would be each other's only neighbours."""

    rows: Array  # in order
    nodes: Array  # each row's
    names: Array  # of the nodes, in order
    points: Array  # of the nodes
    weights: Matrix  # Z, the nodes' weights on their nearest landmarks


@stored("pool")
class Pool:
    blocks: list[Lazy]  # one PoolBlock, which stays on a worker
    n_nodes: int
    membership: Membership
    gram: Matrix  # ZᵀZ, scaled to all rows


@stage("landmarks", reads=())
def collect_pool(
    stages: Stages, rows: Rows, embedding: Embedding, membership: Membership, settings: Settings
) -> Pool:
    shared = share(embedding.space), share(embedding.landmarks)
    if membership.fits_a_task(rows):
        pieces = np.array_split(membership.rows, len(slices(membership.size)))
        parts = [task("landmarks", _placed, piece, rows.take("pool", piece), *shared) for piece in pieces]
    else:
        parts = rows.map_runs("landmarks", _place_block, join, membership, *shared)
    block = task("pool", _pool_block, tree_reduce("pool", join, parts), repeat_grid(embedding.landmarks))
    # A pool that was made very small has too few rows a landmark, so the embedding's sample tells ZᵀZ.
    summed = max(membership.size, len(embedding.rows))
    summing = task("landmark-gram", _gram, block if summed == membership.size else embedding)
    also = [summing, task("pool", attrgetter("names.size"), block)]
    blocks, (gram, n_nodes) = stages.keep_blocks([block], also, watch=parts)
    if n_nodes < 2:
        raise InputError("the pool has fewer than two distinct rows with values: raise pool_size")
    return Pool(blocks, n_nodes, membership, gram * (rows.n_rows / summed))


def _place_block(block: Matrix, start: int, pool: Membership, space: Space, landmarks: Array) -> Records:
    return _placed(*pool.take(block, start), space, landmarks)


def _placed(rows: Array, raw: Matrix, space: Space, landmarks: Array) -> Records:
    rows, inputs = answered_inputs(rows, raw, space, landmarks)
    return rows, inputs.points, inputs.weights


def _pool_block(sampled: Records, grid: float) -> PoolBlock:
    rows, points, weights = sampled
    names, firsts, nodes = np.unique(point_names(points, grid), return_index=True, return_inverse=True)
    return PoolBlock(rows, nodes.astype(np.int32), names, points[firsts], weights[firsts])


def _gram(sample: PoolBlock | Embedding) -> Matrix:
    if isinstance(sample, Embedding):
        return gram_of(sample.inputs(sample.features).weights)
    return gram_of(sample.weights[sample.nodes])


def repeat_grid(points: Array) -> float:
    """Return a grid step that is far larger than the rounding by which the points of equal rows differ."""
    return 1e-4 * (float(np.median(np.abs(points).max(axis=1))) or 1)


def point_names(points: Array, grid: float) -> Array:
    """Return a 63-bit name for each point's cell in the grid, which equal rows share.

    The top bits say on which side of each leading axis it lies, and the rest are a hash. In the order of
    their names, neighbours are then near in memory too, which speeds every product with the graph.
    """
    cells = np.clip(np.round(points / grid), -(2**60), 2**60).astype(np.int64)
    hashes = keyed_integers(0, "names", cells @ generator(0, "names").integers(2**63, size=points.shape[1]))
    sides = cells[:, :SIDE_BITS] > 0
    return hashes >> SIDE_BITS | sides @ (1 << 62 - np.arange(sides.shape[1]))


def attach(block: PoolBlock, rows: Array, points: Array, stride: int = 1) -> Array:
    """Return each row's node: its own if it was sampled, or else the nearest of every `stride`th."""
    places = np.minimum(np.searchsorted(block.rows, rows), len(block.rows) - 1)
    nodes, outside = block.nodes[places], block.rows[places] != rows
    if outside.any():
        nodes[outside] = stride * nearest(points[outside], block.points[::stride], 1)[0][:, 0]
    return nodes

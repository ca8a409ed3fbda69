"""The pool's rows in the data's order: where they lie, and what the initial model says of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.graph.pool import Membership, PoolBlock, answered_inputs
from ecb_dask.algorithms.graph.smoothing import Neighbourhood
from ecb_dask.algorithms.structure import Structure
from ecb_dask.blocks import Executor, Lazy, Rows, share, task, tree_reduce
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import Array, Matrix, tiles
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.neighbors import Neighbors, closest
from ecb_dask.models.landmarks import landmark_weights
from ecb_dask.models.scorers import Blend, LandmarkTable, Scorer, mixed
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored

MOST_PAIRS = 2**32  # of a label and a row, that are compared to attach the labels


class Part(NamedTuple):
    rows: Array
    points: Array
    proba: Array  # by the initial model, as for a new row
    start: Array  # the same, but from a sampled row's place in the graph, where a view has a use for that


@stored("pool-scorer")
class PoolScorer:
    """The initial model, with what it needs to score rows that are in the graph."""

    blend: Blend
    on_graph: tuple[Scorer | None, ...]  # for each of its scorers, a better one for the sample's nodes
    n_classes: int

    @property
    def reads_features(self) -> Blend:
        """The members that need more of a row than its landmark weights."""
        kept = [i for i, scorer in enumerate(self.blend.scorers) if not isinstance(scorer, LandmarkTable)]
        return Blend(tuple(self.blend.scorers[i] for i in kept), tuple(self.blend.shares[i] for i in kept))

    def by_landmarks(self, Z: Matrix, smoothed: Matrix | None = None) -> Array:
        """Return the part of the probabilities that comes from the members that read landmark weights.

        With `smoothed` weights, a member uses its scorer on the graph, if it has one.
        """
        proba = np.zeros((Z.shape[0], self.n_classes), np.float32)
        for scorer, shares, better in zip(self.blend.scorers, self.blend.shares, self.on_graph, strict=True):
            table, weights = (scorer, Z) if better is None or smoothed is None else (better, smoothed)
            if isinstance(table, LandmarkTable):
                for tile in tiles(len(proba), len(table.bias), 2**20):  # each member has every class
                    proba[tile] += mixed(table.outputs(weights[tile]), shares)
        return proba


@dataclass
class WholePool:
    """All rows that the graph links: by region, which is a block of the graph, and in order, as `Part`s.

    The pass over X is made when a part is first asked for, which a resumed fit may never do.
    """

    data: Rows
    structure: Structure
    membership: Membership
    limit: str  # why it has no more rows
    scorer: PoolScorer
    part_rows: int  # about how many of the pool's rows each part has
    executor: Executor
    regions: list[Lazy] = field(default_factory=list)  # of LinkedRegion; a small pool has one
    _kept: list[Lazy] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.membership.size

    @property
    def identity(self) -> tuple:
        """The values that stand for this pool in a checkpoint's key. None of them depends on the labels."""
        return self.structure.embedding, self.membership

    @property
    def _is_sample(self) -> bool:
        """Whether the sample has all that is needed, so that X is not read."""
        return self.size == self.structure.pool.membership.size and not self.scorer.reads_features.scorers

    @property
    def _blocks_a_part(self) -> int:
        if self._is_sample:
            return len(self.data.bounds)
        a_block = self.data.bounds[1] * self.size / self.data.n_rows
        return max(int(self.part_rows / a_block), 1)

    @property
    def bounds(self) -> Array:
        """Where each part starts and ends among the data's rows."""
        return np.append(self.data.bounds[: -1 : self._blocks_a_part], self.data.n_rows)

    @property
    def parts(self) -> list[Lazy]:
        if not self._kept:
            self.read()
        return self._kept

    def read(self, also: Sequence[Lazy] = ()) -> list[Lazy]:
        """Make the parts, if that is still to do. `also` fills the idle cores, and is returned as kept."""
        parts, watched = (self._kept, []) if self._kept else self._tasks()
        kept = self.executor.part(0, 0.2).persist([*also, *parts], [*also, *watched])
        self._kept = kept[len(also) :]
        return kept[: len(also)]

    def _tasks(self) -> tuple[list[Lazy], list[Lazy]]:
        """Return the parts, and the tasks that read X for them."""
        scorer, embedding = share(self.scorer), self.structure.embedding
        sampled = task("initial-scores", _sampled, *self.structure.sample, scorer)
        if self._is_sample:
            return [sampled], []
        blocks, step = range(len(self.data.bounds) - 1), self._blocks_a_part
        firsts = [number for number in blocks if number % step % self.data.run_length == 0]
        runs = [range(*span) for span in pairwise([*firsts, len(blocks)])]  # none spans two parts
        shared = embedding.space, embedding.landmarks, self.membership, scorer, sampled
        read = self.data.map_runs("initial-scores", _read, _joined, *shared, runs=runs)
        cuts = np.searchsorted(firsts, [*blocks[::step], len(blocks)])
        return [tree_reduce("initial-scores", _joined, read[a:b]) for a, b in pairwise(cuts)], read

    def points(self) -> Rows:
        sizes = [task("initial-scores", attrgetter("rows.size"), part) for part in self.parts]
        chunks = [task("initial-scores", attrgetter("points"), part) for part in self.parts]
        bounds = np.cumsum([0, *self.executor.compute(sizes)])
        return Rows.from_chunks(chunks, bounds, self.structure.embedding.landmarks.shape[1])

    def attach(self, rows: Array, points: Array) -> Array:
        """Return each labelled row itself if the pool has it, or else the pool's nearest row."""
        outside = ~self.membership.holds(rows)
        if not outside.any():
            return rows
        attached, stride = rows.copy(), -(-int(outside.sum()) * self.size // MOST_PAIRS)
        offers = [task("attach", _nearest_rows, points[outside], part, stride) for part in self.parts]
        [(best, _)] = self.executor.compute([tree_reduce("attach", partial(closest, k=1), offers)])
        attached[outside] = best[:, 0]
        return attached


def _sampled(block: PoolBlock, near: Neighbourhood, scorer: PoolScorer) -> Part:
    """Return the sample, with the part of its probabilities that the landmarks give."""
    proba, start = scorer.by_landmarks(block.weights), scorer.by_landmarks(block.weights, near.smoothed)
    return Part(block.rows, block.points[block.nodes], proba[block.nodes], start[block.nodes])


def _read(
    block: Matrix,
    first_row: int,
    space: Space,
    landmarks: Array,
    membership: Membership,
    scorer: PoolScorer,
    sampled: Part,
) -> Part:
    rows, inputs = answered_inputs(*membership.take(block, first_row), space, landmarks)
    places = np.minimum(np.searchsorted(sampled.rows, rows), len(sampled.rows) - 1)
    proba, start, others = sampled.proba[places], sampled.start[places], sampled.rows[places] != rows
    if others.any():
        weights = landmark_weights(inputs.points[others], landmarks)[0]
        proba[others] = start[others] = scorer.by_landmarks(weights)
    rest = scorer.reads_features.proba(inputs) if len(rows) else np.float32(0)
    return Part(rows, inputs.points if others.any() else sampled.points[places], proba + rest, start + rest)


def _joined(parts: list[Records]) -> Part:
    return Part(*join(parts))


def _nearest_rows(points: Array, part: Part, stride: int) -> Neighbors:
    if not len(part.rows):
        return np.zeros((len(points), 1), np.int64), np.full((len(points), 1), np.inf, np.float32)
    index, d2 = nearest(points, part.points[::stride], 1)
    return part.rows[::stride][index], d2

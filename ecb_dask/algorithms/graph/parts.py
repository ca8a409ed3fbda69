"""The pool's rows in the data's order: where they lie, and what the initial model says of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.graph.pool import Membership, Pool, PoolBlock, answered_inputs
from ecb_dask.algorithms.graph.smoothing import Neighbourhood
from ecb_dask.blocks import Executor, Lazy, Rows, share, task, tree_reduce
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import Array, Matrix, tiles
from ecb_dask.kernels.distances import nearest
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
class PoolParts:
    """The pool's rows, as lazy `Part`s.

    The pass over X is made when a part is first asked for, which a resumed fit may never do.
    """

    data: Rows
    embedding: Embedding
    sample: Pool
    near: Lazy  # the sample's Neighbourhood
    membership: Membership
    scorer: PoolScorer
    part_rows: int  # about how many of the pool's rows each has
    executor: Executor
    _kept: list[Lazy] = field(default_factory=list)

    @property
    def _is_sample(self) -> bool:
        """Whether the sample has all that is needed, so that X is not read."""
        return self.membership.size == self.sample.membership.size and not self.scorer.reads_features.scorers

    @property
    def _blocks_a_part(self) -> int:
        if self._is_sample:
            return len(self.data.bounds)
        a_block = self.data.bounds[1] * self.membership.size / self.data.n_rows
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
        scorer = share(self.scorer)
        sampled = task("initial-scores", _sampled, self.sample.blocks[0], self.near, scorer)
        if self._is_sample:
            return [sampled], []
        blocks, step, length = range(len(self.data.bounds) - 1), self._blocks_a_part, self.data.run_length
        spans = [blocks[first : first + step] for first in blocks[::step]]
        runs = [[span[first : first + length] for first in range(0, len(span), length)] for span in spans]
        shared = self.embedding.space, self.embedding.landmarks, self.membership, scorer, sampled
        read = self.data.map_runs(
            "initial-scores", _read, _joined, *shared, runs=[run for part_runs in runs for run in part_runs]
        )
        waiting = iter(read)
        return [
            tree_reduce("initial-scores", _joined, [next(waiting) for _ in part_runs]) for part_runs in runs
        ], read

    def points(self) -> Rows:
        sizes = self.executor.compute([task("initial-scores", _size, part) for part in self.parts])
        chunks = [task("initial-scores", getattr, part, "points") for part in self.parts]
        return Rows.from_chunks(chunks, np.cumsum([0, *sizes]), self.embedding.landmarks.shape[1])

    def attach(self, rows: Array, points: Array) -> Array:
        """Return each labelled row itself if the pool has it, or else the pool's nearest row."""
        outside = ~self.membership.holds(rows)
        if not outside.any():
            return rows
        stride = -(-int(outside.sum()) * self.membership.size // MOST_PAIRS)
        offers = [
            task("attach", partial(_nearest_rows, points[outside], stride), part) for part in self.parts
        ]
        attached = rows.copy()
        attached[outside] = self.executor.compute([tree_reduce("attach", _nearer, offers)])[0][0]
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
        proba[others] = start[others] = scorer.by_landmarks(
            landmark_weights(inputs.points[others], landmarks)[0]
        )
    rest = scorer.reads_features.proba(inputs) if len(rows) else np.float32(0)
    return Part(rows, inputs.points if others.any() else sampled.points[places], proba + rest, start + rest)


def _joined(parts: list[Records]) -> Part:
    return Part(*join(parts))


def _size(part: Part) -> int:
    return len(part.rows)


def _nearest_rows(points: Array, stride: int, part: Part) -> Records:
    if not len(part.rows):
        return np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    index, d2 = nearest(points, part.points[::stride], 1)
    return part.rows[::stride][index[:, 0]], d2[:, 0]


def _nearer(offers: list[Records]) -> Records:
    rows, d2 = map(np.array, zip(*offers, strict=True))
    return np.take_along_axis(rows, d2.argmin(axis=0)[None], 0)[0], d2.min(axis=0)

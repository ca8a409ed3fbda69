"""A large pool's rows in the data's order: where they lie, and what the initial model says of them."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.graph.pool import Membership
from ecb_dask.blocks import Executor, Lazy, Rows, task, tree_reduce
from ecb_dask.blocks.shuffle import Records, join
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.distances import nearest
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.scorers import Blend
from ecb_dask.models.space import Space

MOST_PAIRS = 2**32  # of a label and a row, that are compared to attach the labels


class Part(NamedTuple):
    rows: Array
    points: Array
    proba: Array


@dataclass
class PoolParts:
    """The pass over X is made when a part is first asked for, which a resumed fit may never do."""

    data: Rows
    embedding: Embedding
    membership: Membership
    initial: Blend
    n_classes: int
    part_rows: int  # about how many of the pool's rows each has
    executor: Executor

    @property
    def _blocks_a_part(self) -> int:
        a_block = self.data.bounds[1] * self.membership.size / self.data.n_rows
        return max(int(self.part_rows / a_block), 1)

    @property
    def bounds(self) -> Array:
        """Among the data's rows."""
        return np.append(self.data.bounds[: -1 : self._blocks_a_part], self.data.n_rows)

    @cached_property
    def parts(self) -> list[Lazy]:
        blocks, step, length = range(len(self.data.bounds) - 1), self._blocks_a_part, self.data.run_length
        spans = [blocks[first : first + step] for first in blocks[::step]]
        runs = [[span[first : first + length] for first in range(0, len(span), length)] for span in spans]
        shared = self.embedding.space, self.embedding.landmarks, self.membership, self.initial, self.n_classes
        read = self.data.map_runs("pool", _read, _joined, *shared, runs=[run for own in runs for run in own])
        waiting = iter(read)
        parts = [tree_reduce("pool", _joined, [next(waiting) for _ in own]) for own in runs]
        return self.executor.part(0, 0.1).persist(parts, watch=read)

    def points(self) -> Rows:
        sizes = self.executor.compute([task("pool", _size, part) for part in self.parts])
        chunks = [task("pool", getattr, part, "points") for part in self.parts]
        return Rows.from_chunks(chunks, np.cumsum([0, *sizes]), self.embedding.landmarks.shape[1])

    def attach(self, rows: Array, points: Array) -> Array:
        """For each labelled row, itself if the pool has it, or else a row of the pool that is nearest."""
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


def _read(
    block: Matrix,
    start: int,
    space: Space,
    landmarks: Array,
    membership: Membership,
    initial: Blend,
    n_classes: int,
) -> Part:
    chosen = membership.within(start, start + block.shape[0])
    if not len(chosen):
        return Part(
            chosen, np.empty((0, landmarks.shape[1]), np.float32), np.empty((0, n_classes), np.float32)
        )
    features, answered = space.scaling.features(block if len(chosen) == block.shape[0] else block[chosen])
    inputs = Inputs(features, space, landmarks)
    return Part(start + chosen[answered], inputs.points[answered], initial.proba(inputs)[answered])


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

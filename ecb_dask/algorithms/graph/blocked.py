"""One graph whose nodes lie in blocks on the workers. A block sees the others only through its halo."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ecb_dask.algorithms.graph.propagation import Clamps, Schedule, propagate
from ecb_dask.blocks import Executor, Lazy, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.kernels.arrays import Array, Matrix

STEPS_A_TASK = 4  # between two exchanges of the borders

Blocks: TypeAlias = list[Lazy]  # a value for each block of the graph


class GraphBlock(NamedTuple):
    """One block of the graph. Its halo is the other blocks' nodes that share an edge with it, by block."""

    walk: Matrix  # nodes × (nodes + halo); each row sums to 1
    border: Array  # its nodes in other blocks' halos, in the order that they have there
    listeners: Array  # those blocks


@dataclass(frozen=True)
class Graph:
    blocks: Blocks  # of GraphBlock
    batch: int = 1  # the blocks whose borders one task may hold

    def halos(self, values: Blocks) -> Blocks:
        """Return the values at each block's halo, given those at its nodes. Only the borders travel."""
        sent = [task("exchange", _border, *pair) for pair in zip(self.blocks, values, strict=True)]
        return shuffle("exchange", sent, len(self.blocks), self.batch)

    def propagate(
        self, priors: Blocks, clamps: Blocks, schedule: Schedule, spread: Blocks, executor: Executor
    ) -> Blocks:
        """Propagate the probabilities `spread` further, and return them.

        Each block takes several steps while its halo stands still, which leads to the same fixed point.
        """
        whole = len(self.blocks) == 1
        steps_a_task = max(schedule.steps, 1) if whole else STEPS_A_TASK
        for done in range(0, schedule.steps, steps_a_task):
            sweep = schedule._replace(steps=min(steps_a_task, schedule.steps - done))
            blocks = zip(self.blocks, priors, clamps, spread, self.halos(spread), strict=True)
            swept = [task("propagate", _sweep, *block, sweep, whole) for block in blocks]
            spread = executor.part(done / schedule.steps, sweep.steps / schedule.steps).persist(swept, swept)
        return spread


def with_halo(values: Array, halo: Records) -> Array:
    """Append the halo's values to a block's, which gives one for each column of its walk."""
    return np.concatenate([values, halo[1]])


def _border(block: GraphBlock, values: Array) -> Records:
    return block.listeners, values[block.border]


def _sweep(
    block: GraphBlock,
    prior: Array,
    clamps: Clamps,
    spread: Array,
    halo: Records,
    schedule: Schedule,
    hold_shares: bool,
) -> Array:
    """Take some steps in one block. Only a block that is the whole graph can hold the classes' shares."""
    sizes = np.ones(len(prior), np.float32) if hold_shares else None
    return propagate(block.walk, prior, clamps, schedule, with_halo(spread, halo), sizes)

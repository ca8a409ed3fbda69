"""Imperfect labels, which are as long as the data and are read in blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks.tasks import Lazy, task, tree_reduce
from ecb_dask.kernels.arrays import Array, Matrix, canonical, stack_rows


class VoteParts(NamedTuple):
    """Sources that are stored together: `parts[i]` has their votes on rows `bounds[i]:bounds[i + 1]`."""

    parts: Sequence[Lazy]
    bounds: Array


@dataclass(frozen=True, eq=False)
class WeakLabels:
    """What is known of the classes apart from the trusted labels. `kernels.votes` describes votes."""

    names: tuple[str, ...]  # of the sources
    sources: Array  # each word's place in `names`
    words: Array  # as the sources spell them
    coverage: Array  # the share of the rows on which each source speaks
    tables: Sequence[VoteParts]
    checksum: str
    classes: Array  # the code of the class that is spelt like each word, or -1
    prototypes: dict[int, Array]  # for some classes' codes, a vector in the data's space

    def votes(self, start: int, stop: int) -> Lazy:
        """Return a task that gives all sources' votes on rows `start:stop`."""
        parts: list[Lazy] = []
        spans = []
        for table in self.tables:
            first, last = (
                np.searchsorted(table.bounds, start, "right") - 1,
                np.searchsorted(table.bounds, stop),
            )
            ends = pairwise(table.bounds[first : last + 1].tolist())
            spans.append([slice(max(start - low, 0), min(stop, high) - low) for low, high in ends])
            parts += table.parts[int(first) : int(last)]
        return task("weak-labels", _joined, parts, spans, (stop - start, len(self.words)))

    def take(self, rows: Array, bounds: Array) -> Lazy:
        """Return a task that gives the votes on the sorted `rows`. `bounds` are those of the blocks."""
        wanted = zip(
            pairwise(bounds.tolist()), np.split(rows, np.searchsorted(rows, bounds[1:-1])), strict=True
        )
        parts = [
            task("weak-labels", _select, self.votes(start, stop), block_rows - start)
            for (start, stop), block_rows in wanted
            if len(block_rows)
        ]
        return tree_reduce("weak-labels", stack_rows, parts or [self.votes(0, 0)])


def _joined(parts: list[Matrix], spans: list[list[slice]], shape: tuple[int, int]) -> Matrix:
    stream = iter(parts)
    tables = [stack_rows([next(stream)[span] for span in cuts]) for cuts in spans if cuts]
    return canonical(sum(tables[1:], tables[0])) if tables else sp.csr_array(shape, dtype=np.float32)


def _select(votes: Matrix, rows: Array) -> Matrix:
    return votes[rows]

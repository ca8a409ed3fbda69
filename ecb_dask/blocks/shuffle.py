"""Send records from many parts to many others, in a number of tasks that grows as n log n."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil, log
from operator import getitem
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from ecb_dask.blocks.tasks import Lazy
from ecb_dask.kernels.arrays import Matrix, stack_rows

Records: TypeAlias = tuple[Matrix, ...]  # columns of equal length; the first is each record's destination

MAX_FAN_OUT = 12


def shuffle(name: str, parts: Sequence[Lazy], n_outputs: int, batch: int = 1) -> list[Lazy]:
    """Return the records that are bound for each of `range(n_outputs)`, in their order in `parts`.

    `batch` parts, or outputs, may pass through one task together. Small ones then take far fewer tasks.
    """
    name = f"{name}-{uuid4().hex}"
    layer: dict[Any, Task] = {}  # one layer: a graph for each task would take memory quadratic in them

    def add(function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (name, len(layer))
        layer[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def deliver(sources: list[TaskRef], first: int, stop: int) -> list[TaskRef]:
        if stop - first == 1:
            return [add(join, List(*sources))]
        if stop - first <= batch:
            split = add(_split, add(join, List(*sources)), np.arange(first, stop + 1))
            return [add(getitem, split, i) for i in range(stop - first)]
        n_batches = ceil((stop - first) / batch)
        fan = ceil(n_batches ** (1 / ceil(log(n_batches, MAX_FAN_OUT))))
        edges = np.linspace(first, stop, fan + 1).round().astype(int)
        splits = [add(_split, source, edges) for source in sources]
        outputs = []
        for i, (low, high) in enumerate(pairwise(edges.tolist())):
            pieces = [add(getitem, split, i) for split in splits]
            if high - low > batch:
                pieces = [add(join, List(*pieces[j : j + fan])) for j in range(0, len(pieces), fan)]
            outputs += deliver(pieces, low, high)
        return outputs

    sources = [TaskRef(part.key) for part in parts]
    if batch > 1:
        sources = [add(join, List(*sources[j : j + batch])) for j in range(0, len(sources), batch)]
    outputs = deliver(sources, 0, n_outputs)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=parts)  # type: ignore[arg-type]
    return [Lazy(output.key, graph, layer=name) for output in outputs]


def _split(records: Records, edges: Matrix) -> list[Records]:
    chosen = (np.flatnonzero((records[0] >= low) & (records[0] < high)) for low, high in pairwise(edges))
    return [tuple(column[rows] for column in records) for rows in chosen]


def join(pieces: list[Records]) -> Records:
    return tuple(stack_rows(column) for column in zip(*pieces, strict=True))

"""Lazy values: named tasks, shared constants and reductions in a fixed order."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, List, Task, TaskRef
from numpy.typing import DTypeLike

from ecb_dask.blocks.threads import single_thread
from ecb_dask.kernels.arrays import Array

if TYPE_CHECKING:
    import dask.array as da

Lazy: TypeAlias = Delayed

FAN_IN = 8


def task(name: str, function: Callable[..., Any], *arguments: Any) -> Lazy:
    """Return a task that runs `function(*arguments)` on one thread, and is `name` on the dashboard.

    Lazy arguments, alone or in a list, are computed first; anything else is passed as it is.
    """
    needs: list[Any] = []

    def node(argument: Any) -> Any:
        if isinstance(argument, Delayed):
            needs.append(argument)
            return TaskRef(argument.key)
        if isinstance(argument, list) and any(isinstance(item, Delayed) for item in argument):
            return List(*map(node, argument))
        return DataNode(None, argument)

    key = _key(name)
    layer: dict[Any, Task] = {key: Task(key, _run, *map(node, (function, *arguments)))}
    return Delayed(key, HighLevelGraph.from_collections(key, layer, dependencies=needs))


def share(value: Any, name: str = "model") -> Lazy:
    """Return a constant that a graph holds once, however many tasks use it.

    It is a task, not scattered data, so that it survives the loss of a worker.
    """
    return task(name, _identity, value)


def tree_reduce(name: str, combine: Callable[[list[Any]], Any], parts: Sequence[Lazy]) -> Lazy:
    """`combine` neighbouring parts until one is left. The order depends only on their number."""
    level = list(parts)
    while len(level) > 1:
        level = [task(name, combine, level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
    return level[0]


def slices(n_rows: int) -> list[slice]:
    """Split many rows into a few slices, one for each task, so that a step can use several cores."""
    cuts = np.linspace(0, n_rows, 5 if n_rows >= 10_000 else 2).astype(int).tolist()
    return [slice(*rows) for rows in pairwise(cuts)]


def as_dask_array(
    parts: Sequence[Lazy], bounds: Array, trailing: tuple[int, ...], dtype: DTypeLike, name: str
) -> "da.Array":
    """Return the Dask array whose rows `bounds[i]:bounds[i + 1]` are `parts[i]`."""
    import dask.array as da  # slow to import, and the commands need none

    name = _key(name)
    keys: list[Any] = [(name, i, *[0] * len(trailing)) for i in range(len(parts))]
    needs: list[Any] = list(parts)
    layer = {key: Alias(key, part.key) for key, part in zip(keys, parts, strict=True)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=needs)
    chunks = (tuple(np.diff(bounds).tolist()), *[(n,) for n in trailing])
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _key(name: str) -> str:
    return f"{name}-{uuid4().hex}"


def _identity(value: Any) -> Any:
    return value


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    with single_thread():
        return function(*arguments)

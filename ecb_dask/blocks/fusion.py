"""A user's Dask array with its tasks fused once and for all."""

from typing import TYPE_CHECKING, Any

from dask.task_spec import Alias, Task, TaskRef

if TYPE_CHECKING:
    import dask.array as da


class _FinalAlias(Task):
    @property
    def block_fusion(self) -> bool:
        return True


def fused_chunks(X: "da.Array") -> Any:
    """Return `X.to_delayed()`, in a form that a later `.compute()` of a result leaves as it is.

    Dask keeps a fused chain's last key as an alias. Fusing again would give that key another meaning, and
    the scheduler, which has seen the first, would warn of a "different run_spec".
    """
    graph = dict(X.__dask_optimize__(X.__dask_graph__(), X.__dask_keys__()))
    for key, node in graph.items():
        if isinstance(node, Alias):
            graph[key] = _FinalAlias(key, _same, TaskRef(node.target))
    return type(X)(graph, X.name, X.chunks, meta=X._meta).to_delayed(optimize_graph=False)


def _same(chunk: Any) -> Any:
    return chunk

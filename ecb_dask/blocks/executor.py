"""Runs tasks on a Dask cluster or on Dask's local threads."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
from dask import threaded
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_sync
from dask.system import CPU_COUNT

from ecb_dask.blocks.tasks import Lazy, share, task

MAX_WATCHED = 32


@dataclass
class Executor:
    """Runs tasks on a `distributed.Client`, or with no `client` on `n_jobs` threads (None or -1: all cores).

    On a cluster, tasks with a higher `priority` run before those that are already waiting.
    """

    client: Any = None
    n_jobs: int | None = None
    on_progress: Callable[[float], None] | None = None
    priority: int = 0

    @classmethod
    def choose(cls, in_memory: bool, n_jobs: int | None = None) -> "Executor":
        """Choose local threads for data in memory, and otherwise the current client, if there is one."""
        if in_memory or "distributed" not in sys.modules:
            return cls(None, n_jobs)
        from distributed import default_client

        try:
            return cls(default_client(), n_jobs)
        except ValueError:
            return cls(None, n_jobs)

    def compute(self, wanted: Sequence[Lazy], watch: Sequence[Lazy] = ()) -> list[Any]:
        """Bring the values to the driver. Progress is the share of `watch` that has run."""
        if self.client is None or not wanted:
            return self._compute_locally(wanted, watch)
        with self._submitted(wanted, watch) as (_, futures):
            return self.client.gather(futures)

    def persist(self, wanted: Sequence[Lazy], watch: Sequence[Lazy] = ()) -> list[Lazy]:
        """Compute the values and leave them on the workers. One that is lost is computed again."""
        if self.client is None or not wanted:
            return [share(value) for value in self._compute_locally(wanted, watch)]
        with self._submitted(wanted, watch) as (kept, _):
            return kept

    def part(self, done: float, size: float) -> "Executor":
        """Return an executor for one part of a job, which reports progress from `done` to `done + size`."""
        report = self.on_progress
        return replace(self, on_progress=report and (lambda fraction: report(done + size * fraction)))

    def span(self, name: str) -> AbstractContextManager[Any]:
        if self.client is None:
            return nullcontext()
        from distributed import span

        return span(name)

    def _report(self, done: int, total: int) -> None:
        if self.on_progress is not None:
            self.on_progress(done / total)

    def _compute_locally(self, wanted: Sequence[Lazy], watch: Sequence[Lazy]) -> list[Any]:
        waiting = {lazy.key for lazy in watch}

        def finished(key: str, *_: Any) -> None:
            if key in waiting:
                waiting.remove(key)
                self._report(len(watch) - len(waiting), len(watch))

        jobs = self.n_jobs or -1
        threads = jobs if jobs > 0 else max(CPU_COUNT + 1 + jobs, 1)
        # dask.compute would first tokenize and rewrite the graph, which takes longer than a small task.
        keys = [lazy.key for lazy in wanted]
        graph = HighLevelGraph.merge(*(lazy.dask for lazy in wanted)).cull(keys)
        get = get_sync if threads == 1 else partial(threaded.get, num_workers=threads)
        return list(get(dict(graph), keys, callbacks=[(None, None, None, finished, None)]))

    @contextmanager
    def _submitted(self, wanted: Sequence[Lazy], watch: Sequence[Lazy]) -> Iterator[tuple[list, list]]:
        from distributed import as_completed, futures_of

        # A future on a watched task would pin its result, so an empty task after it is watched instead.
        watched = watch[:: -(-len(watch) // MAX_WATCHED)] if watch and self.on_progress else []
        marks = [task("progress", _nothing, lazy) for lazy in watched]
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
            kept = self.client.persist([*wanted, *marks], optimize_graph=False, priority=self.priority)
        futures = [futures_of(lazy)[0] for lazy in kept]
        try:
            for done, future in enumerate(as_completed(futures, loop=self.client.loop), 1):
                if future.status in ("error", "cancelled"):
                    future.result()
                if marks:
                    self._report(done, len(futures))
            yield kept[: len(wanted)], futures[: len(wanted)]
        except BaseException:
            # A notebook keeps the traceback, and with it the futures, so they would run on.
            self.client.cancel(futures)
            raise


def _nothing(_: Any) -> None:
    return None

"""A run's stages: their times, their progress, and the place where finished ones are kept."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from ecb_dask.blocks import Executor, Lazy, single_thread, task
from ecb_dask.models.stored import pack

T = TypeVar("T")


class Checkpoints(Protocol):
    """Keeps values that `pack` can write. It is also sent to the workers, which load and save blocks."""

    def has(self, key: str) -> bool:
        """Whether a whole, undamaged value is kept."""

    def load(self, key: str) -> Any: ...

    def save(self, key: str, value: Any) -> None:
        """Atomically, in place of any earlier value."""


@dataclass(frozen=True)
class Event:
    stage: str
    state: Literal["started", "running", "done", "reused"]
    fraction: float
    note: str = ""


@dataclass
class StageRecord:
    seconds: float = 0.0
    reused: bool = False


def checkpoint_key(name: str, *dependencies: Any) -> str:
    tree, arrays = pack(dependencies)
    digest = hashlib.sha256(json.dumps(tree).encode())
    for array in arrays.values():
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return f"{name}-{digest.hexdigest()[:24]}"


def _load(checkpoints: Checkpoints, key: str, kind: type[T]) -> T:
    """Receiving `kind` makes a fresh worker import it, without which it could not be unpacked."""
    value = checkpoints.load(key)
    assert isinstance(value, kind)
    return value


@dataclass
class Stages:
    executor: Executor
    checkpoints: Checkpoints | None = None
    progress: Callable[[Event], None] | None = None
    records: dict[str, StageRecord] = field(default_factory=dict)
    keys: set[str] = field(default_factory=set)  # the checkpoints that this run has a use for

    @contextmanager
    def stage(self, name: str) -> Iterator[StageRecord]:
        """Time a stage, make it a Dask span, and pass on its tasks' progress."""
        record, start = StageRecord(), time.perf_counter()
        self.report(Event(name, "started", 0.0))
        if self.progress is not None:
            self.executor.on_progress = lambda fraction: self.report(Event(name, "running", fraction))
        try:
            with self.executor.span(name), single_thread():
                yield record
        finally:
            self.executor.on_progress = None
        record.seconds = time.perf_counter() - start
        self.records[name] = record
        self.report(Event(name, "reused" if record.reused else "done", 1.0))

    def run(self, name: str, key: str, work: Callable[[], T]) -> T:
        """A stage whose result is small: load it if it is kept, or else work it out and keep it."""
        with self.stage(name) as record:
            value = self.recall(key)
            record.reused = value is not None
            if value is None:
                value = work()
                self.keep(key, value)
        return value

    def kept_blocks(self, key: str, kind: type, count: int) -> list[Lazy] | None:
        """The blocks of `keep_blocks`, on the workers, if all of them are kept."""
        if self.checkpoints is None or not all(self.has(f"{key}-{i}") for i in range(count)):
            return None
        return self._load_blocks(self.checkpoints, key, kind, count)

    def keep_blocks(
        self, key: str, kind: type, blocks: list[Lazy], also: Sequence[Lazy] = (), watch: Sequence[Lazy] = ()
    ) -> tuple[list[Lazy], list[Any]]:
        """Compute blocks that stay on the workers, and in the same pass `also`, which come to the driver."""
        if self.checkpoints is None:
            kept = self.executor.persist([*blocks, *also], watch)
            return kept[: len(blocks)], self.executor.compute(kept[len(blocks) :])
        self.keys.add(key)
        saves = [task("checkpoint", self.checkpoints.save, f"{key}-{i}", b) for i, b in enumerate(blocks)]
        values = self.executor.compute([*also, *saves], watch)
        # A block that is lost later then comes back from its checkpoint, not from a pass over X.
        return self._load_blocks(self.checkpoints, key, kind, len(blocks)), values[: len(also)]

    def _load_blocks(self, checkpoints: Checkpoints, key: str, kind: type, count: int) -> list[Lazy]:
        return self.executor.persist(
            [task("checkpoint", _load, checkpoints, f"{key}-{i}", kind) for i in range(count)]
        )

    def has(self, key: str) -> bool:
        self.keys.add(key)
        return self.checkpoints is not None and self.checkpoints.has(key)

    def recall(self, key: str) -> Any:
        return self.checkpoints.load(key) if self.has(key) and self.checkpoints is not None else None

    def keep(self, key: str, value: Any) -> None:
        self.keys.add(key)
        if self.checkpoints is not None:
            self.checkpoints.save(key, value)

    def report(self, event: Event) -> None:
        if self.progress is not None:
            self.progress(event)

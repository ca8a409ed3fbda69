"""A run's stages: their times, their progress, and the place where finished ones are kept."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Literal, Protocol, TypeVar, cast

import numpy as np

from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Executor, Lazy, Rows, single_thread, task
from ecb_dask.models.stored import pack

T = TypeVar("T")
Step = TypeVar("Step", bound=Callable[..., Any])


def stage(name: str, reads: Sequence[str] | None = None) -> Callable[[Step], Step]:
    """Make `step(stages, *inputs, settings)` a stage, whose result is kept under a key of its inputs.

    It sees only the settings that it `reads`, so no other can bear on it.
    """

    def wrap(step: Step) -> Step:
        @wraps(step)
        def staged(stages: "Stages", *arguments: Any) -> Any:
            *inputs, settings = arguments
            if reads is not None:
                settings = Settings(**{name: getattr(settings, name) for name in reads})
            key = checkpoint_key(name, [stages.identity(value) for value in inputs], settings, TUNING)
            return stages.run(name, key, lambda: step(stages, *inputs, settings))

        return cast(Step, staged)

    return wrap


class Checkpoints(Protocol):
    """Keeps values that `pack` can write. It is also sent to the workers, which load and save blocks."""

    def has(self, key: str) -> bool:
        """Return whether a whole, undamaged value is kept."""

    def load(self, key: str) -> Any: ...

    def save(self, key: str, value: Any) -> None:
        """Save a value atomically, in place of any earlier one."""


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


@dataclass
class Stages:
    executor: Executor
    checkpoints: Checkpoints | None = None
    progress: Callable[[Event], None] | None = None
    records: dict[str, StageRecord] = field(default_factory=dict)
    keys: set[str] = field(default_factory=set)  # the checkpoints that this run has a use for
    key: str = ""  # of the stage that is running
    results: dict[str, tuple[str, Any]] = field(default_factory=dict)  # each stage's last key and result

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
        """Load a stage's result if it is kept, or else work it out and keep it.

        A field named `blocks` must come from `keep_blocks`. Only their number is kept with the result.
        """
        if name in self.results and self.results[name][0] == key and self.has(key):
            return cast(T, self.results[name][1])  # This very run has made it, so it is not "reused".
        with self.stage(name) as record:
            self.key = key
            value: Any = self.recall(key)
            if hasattr(value, "blocks"):
                whole = all(self.has(f"{key}-{i}") for i in range(value.blocks))
                value = replace(value, blocks=self._load_blocks(value.blocks)) if whole else None
            record.reused = value is not None
            if value is None:
                value = cast(Any, work())
                kept = replace(value, blocks=len(value.blocks)) if hasattr(value, "blocks") else value
                self.keep(key, kept)
        self.results[name] = key, value
        return value

    def identity(self, value: Any) -> Any:
        """Return what stands for a value in a key: the data's fingerprint, a result's key, or itself."""
        if isinstance(value, Rows):
            return value.fingerprint, value.n_rows, value.n_features, value.feature_names, value.kinds
        if hasattr(value, "identity"):
            return self.identity(value.identity)
        key = next((key for key, result in self.results.values() if result is value), None)
        return key or ([self.identity(item) for item in value] if isinstance(value, tuple) else value)

    def keep_blocks(
        self, blocks: list[Lazy], also: Sequence[Lazy] = (), watch: Sequence[Lazy] = ()
    ) -> tuple[list[Lazy], list[Any]]:
        """Compute blocks that stay on the workers, and in the same pass `also`, which come to the driver."""
        if self.checkpoints is None:
            kept = self.executor.persist([*blocks, *also], watch)
            return kept[: len(blocks)], self.executor.compute(kept[len(blocks) :])
        # A fit that was killed among the blocks goes on with those that are not kept yet.
        keys = [f"{self.key}-{i}" for i in range(len(blocks))]
        missing = {key: block for key, block in zip(keys, blocks, strict=True) if not self.has(key)}
        saves = [task("checkpoint", self.checkpoints.save, *pair) for pair in missing.items()]
        watch = saves if watch is blocks else watch
        values = self.executor.compute([*also, *saves], watch)
        # A block that is lost later then comes back from its checkpoint, not from a pass over X.
        return self._load_blocks(len(blocks)), values[: len(also)]

    def _load_blocks(self, count: int) -> list[Lazy]:
        load = cast(Checkpoints, self.checkpoints).load
        return self.executor.persist([task("checkpoint", load, f"{self.key}-{i}") for i in range(count)])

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

"""Where a study reads and writes, and how its work runs and resumes."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from ecb_dask.algorithms.stages import checkpoint_key
from ecb_dask.blocks import Executor, task

Record = dict[str, Any]


@dataclass(frozen=True)
class Lab:
    data: Path
    out: Path
    full: bool = False  # the papers' whole grids, splits and folds
    sets: Sequence[str] = ()
    methods: Sequence[str] = ()
    labels: Sequence[int] = ()
    splits: int | None = None

    def remember(self, name: str | None, identity: Any, work: Callable[[], Any]) -> Any:
        """The result of `work`, which is done once for each `identity` and data set, and kept as JSON."""
        source = None if name is None else (self.data / f"{name}.npz").stat()
        stamp = source and (source.st_size, source.st_mtime_ns)
        path = self.out / "fits" / f"{checkpoint_key(name or 'made', stamp, identity)}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{uuid4().hex}")
            partial.write_text(json.dumps(work()))
            partial.replace(path)
        return json.loads(path.read_text())

    def publish(self, name: str, records: pd.DataFrame, text: str) -> None:
        records.to_csv(self.out / f"{name}.csv", index=False)
        (self.out / f"{name}.md").write_text(text, encoding="utf-8")
        print(text)


@dataclass
class Jobs:
    """Functions that each return records, run as one Dask task each."""

    tasks: list[Any] = field(default_factory=list)

    def add(self, function: Callable[..., list[Record]], *arguments: Any) -> None:
        self.tasks.append(task(function.__name__.strip("_"), function, *arguments))

    def run(self, executor: Executor) -> pd.DataFrame:
        if sys.stderr.isatty():
            executor.on_progress = lambda done: print(f"{done:4.0%}", end="\r", file=sys.stderr)
        return pd.DataFrame([record for part in executor.compute(self.tasks, self.tasks) for record in part])

"""Shows a run's stages on standard error: bars on a terminal, plain timestamped lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ecb_dask.algorithms.stages import Event

QUIET_SECONDS = 10  # between the lines of a stage that is still running


def note(message: str) -> None:
    stamp = "" if sys.stderr.isatty() else time.strftime("%Y-%m-%d %H:%M:%S ")
    print(stamp + message, file=sys.stderr, flush=True)


@contextmanager
def show_progress() -> Iterator[Callable[["Event"], None]]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

    name, remark = (
        TextColumn("{task.description:<12}"),
        TextColumn("{task.fields[note]}", "dim", markup=False),
    )
    columns = name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), remark
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        bars: dict[str, TaskID] = {}

        def draw(event: "Event") -> None:
            if event.stage not in bars:
                bars[event.stage] = display.add_task(event.stage, total=1.0, note="")
            # A bar's clock stops for good when it is full, and a stage may run several graphs.
            ended = event.state in ("done", "reused")
            display.update(bars[event.stage], completed=1.0 if ended else min(event.fraction, 0.99))
            if event.note or event.state == "reused":
                display.update(bars[event.stage], note=event.note or "reused")

        yield draw


class _Lines:
    def __init__(self) -> None:
        self.started = self.last = time.monotonic()

    def __call__(self, event: "Event") -> None:
        now = time.monotonic()
        match event.state:
            case "started":
                self.started, state = now, "started"
            case "done":
                state = f"done in {now - self.started:.1f} s"
            case "reused":
                state = "reused"
            case "running" if now - self.last >= QUIET_SECONDS:
                state = f"{event.fraction:.0%}"
            case _:
                return
        self.last = now
        note(f"{event.stage}: {state}" + (f" ({event.note})" if event.note else ""))

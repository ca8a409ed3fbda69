"""Shows a fit's progress: as a live table in Jupyter, bars on a terminal, or plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, TypeAlias

from ecb_dask.algorithms.stages import Event

Callback: TypeAlias = Callable[[Event], None]

REDRAW_SECONDS = 0.2
LOG_SECONDS = 15.0


def live_progress(verbose: int | None, client: Any = None) -> AbstractContextManager[Callback | None]:
    """Return a context that yields a callback for a run's events, or None if nothing is to be shown.

    `verbose=None` shows progress in Jupyter only. Outside Jupyter it goes to standard error.
    """
    if _in_jupyter() and (verbose or verbose is None):
        return _notebook(_dashboard_link(client))
    if not verbose:
        return nullcontext()
    return (_bars if sys.stderr.isatty() else _lines)(_dashboard_link(client))


@dataclass
class _Stage:
    name: str
    state: str = "started"
    fraction: float = 0.0
    note: str = ""
    seconds: float = 0.0
    start: float = field(default_factory=time.monotonic)

    @property
    def status(self) -> str:
        return self.state if self.state in ("reused", "stopped") else f"{self.seconds:.1f} s"


class _Tracker:
    """Keeps each stage's state, and draws it when that changes, or else at most every `pause` seconds."""

    def __init__(self, draw: Callable[[_Stage], None], pause: float) -> None:
        self.stages: dict[str, _Stage] = {}
        self.draw, self.pause, self.drawn = draw, pause, 0.0

    def __call__(self, event: Event) -> None:
        stage, now = self.stages.setdefault(event.stage, _Stage(event.stage)), time.monotonic()
        running = event.state == "running"
        if running and stage.note and not event.note:
            return  # A stage that counts its own rounds knows better than its tasks how far it is.
        stage.state, stage.fraction, stage.seconds = event.state, event.fraction, now - stage.start
        stage.note = event.note or stage.note
        if not running or now - self.drawn >= self.pause:
            self.drawn = now
            self.draw(stage)

    def __enter__(self) -> "_Tracker":
        return self

    def __exit__(self, *_: object) -> None:
        for stage in self.stages.values():
            if stage.state in ("started", "running"):
                stage.state = "stopped"
                self.draw(stage)


def _in_jupyter() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _dashboard_link(client: Any) -> str | None:
    if client is None or "dashboard" not in client.scheduler_info().get("services", {}):
        return None
    return str(client.dashboard_link)


def _notebook(link: str | None) -> _Tracker:
    # Plain HTML needs no widget extension, and stays in the saved notebook.
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    header = f'<p><a href="{escape(link)}" target="_blank">Dask dashboard</a></p>' if link else ""

    def bundle() -> dict[str, str]:
        stages = tracker.stages.values()
        rows = "".join(
            f'<tr><td style="text-align:left">{escape(stage.name)}</td>'
            f'<td><progress value="{stage.fraction:.3f}"></progress></td><td>{stage.status}</td>'
            f'<td style="text-align:left">{escape(stage.note)}</td></tr>'
            for stage in stages
        )
        text = "\n".join(f"{stage.name}: {stage.status} {stage.note}" for stage in stages)
        return {"text/html": f"{header}<table>{rows}</table>", "text/plain": text}

    tracker = _Tracker(lambda _: handle.update(bundle(), raw=True), REDRAW_SECONDS)
    handle.display(bundle(), raw=True)
    return tracker


@contextmanager
def _bars(link: str | None) -> Iterator[Callback]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn

    console = Console(stderr=True)
    if link:
        console.print(f"Dashboard: {link}", markup=False)
    bars = Progress(
        TextColumn("{task.description}"),
        BarColumn(bar_width=24),
        TextColumn("{task.fields[status]}", justify="right"),
        TextColumn("{task.fields[note]}", style="dim", markup=False),
        console=console,
        redirect_stdout=False,
    )
    ids: dict[str, TaskID] = {}

    def draw(stage: _Stage) -> None:
        if stage.name not in ids:
            ids[stage.name] = bars.add_task(stage.name, total=1, status="", note="")
        bars.update(ids[stage.name], completed=stage.fraction, status=stage.status, note=stage.note)

    with bars, _Tracker(draw, 0) as tracker:
        yield tracker


@contextmanager
def _lines(link: str | None) -> Iterator[Callback]:
    def write(text: str) -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)

    def draw(stage: _Stage) -> None:
        words = {"running": f"{stage.fraction:.0%}", "done": f"done in {stage.status}"}
        note = f" ({stage.note})" if stage.note else ""
        write(f"{stage.name}: {words.get(stage.state, stage.state)}{note}")

    if link:
        write(f"dashboard: {link}")

    def beat() -> None:
        """Repeat the last line now and then, since a long task sends no event and a silent log looks hung."""
        while not finished.wait(1):
            for stage in list(tracker.stages.values()):
                if (
                    stage.state in ("started", "running")
                    and time.monotonic() - tracker.drawn > 1.5 * LOG_SECONDS
                ):
                    tracker.drawn = time.monotonic()
                    draw(replace(stage, state="running"))

    finished = threading.Event()
    with _Tracker(draw, LOG_SECONDS) as tracker:
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield tracker
        finally:
            finished.set()

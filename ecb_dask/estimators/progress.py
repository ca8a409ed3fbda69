"""Shows a fit's progress: as a live table in Jupyter, bars on a terminal, or plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from html import escape
from typing import Any, TypeAlias

from ecb_dask.algorithms.stages import Event

Callback: TypeAlias = Callable[[Event], None]

REDRAW_SECONDS = 0.2
LOG_SECONDS = 15.0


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


def live_progress(verbose: int | None, client: Any = None) -> AbstractContextManager[Callback | None]:
    """Return a context that yields a callback for a run's events, or None if nothing is to be shown.

    `verbose=None` shows progress in Jupyter only. Outside Jupyter it goes to standard error.
    """
    in_jupyter = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    if not (in_jupyter if verbose is None else verbose):
        return nullcontext()
    has_dashboard = client is not None and "dashboard" in client.scheduler_info().get("services", {})
    show = _notebook if in_jupyter else _bars if sys.stderr.isatty() else _lines
    return show(client.dashboard_link if has_dashboard else None)


@contextmanager
def _tracking(draw: Callable[[_Stage], None], pause: float) -> Iterator[Callback]:
    """Draw each stage when it starts and ends, and every `pause` seconds while it runs.

    A thread keeps that time, since a long task sends no event, and a silent log looks hung.
    """
    stages, lock, finished = dict[str, _Stage](), threading.Lock(), threading.Event()

    def report(event: Event) -> None:
        with lock:
            stage = stages.setdefault(event.stage, _Stage(event.stage))
            if event.state == "running" and stage.note and not event.note:
                return  # A stage that counts its own rounds knows better than its tasks how far it is.
            stage.fraction, stage.note = event.fraction, event.note or stage.note
            if event.state != "running":
                show(stage, event.state)

    def show(stage: _Stage, state: str) -> None:
        stage.state, stage.seconds = state, time.monotonic() - stage.start
        draw(stage)

    def show_unfinished(state: str) -> None:
        with lock:
            for stage in stages.values():
                if stage.state in ("started", "running"):
                    show(stage, state)

    def keep_time() -> None:
        while not finished.wait(pause):
            show_unfinished("running")

    threading.Thread(target=keep_time, daemon=True).start()
    try:
        yield report
    finally:
        finished.set()
        show_unfinished("stopped")


def _notebook(link: str | None) -> AbstractContextManager[Callback]:
    # Plain HTML needs no widget extension, and stays in the saved notebook.
    from IPython.display import display

    header = f'<p><a href="{escape(link)}" target="_blank">Dask dashboard</a></p>' if link else ""
    handle, rows = display({"text/html": header}, raw=True, display_id=True), {}

    def draw(stage: _Stage) -> None:
        rows[stage.name] = (
            f'<tr><td style="text-align:left">{escape(stage.name)}</td>'
            f'<td><progress value="{stage.fraction:.3f}"></progress></td><td>{stage.status}</td>'
            f'<td style="text-align:left">{escape(stage.note)}</td></tr>'
        )
        table, text = f"<table>{''.join(rows.values())}</table>", f"{stage.name}: {stage.status} {stage.note}"
        handle.update({"text/html": header + table, "text/plain": text}, raw=True)

    return _tracking(draw, REDRAW_SECONDS)


@contextmanager
def _bars(link: str | None) -> Iterator[Callback]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn

    console, ids = Console(stderr=True), dict[str, TaskID]()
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

    def draw(stage: _Stage) -> None:
        if stage.name not in ids:
            ids[stage.name] = bars.add_task(stage.name, total=1, status="", note="")
        bars.update(ids[stage.name], completed=stage.fraction, status=stage.status, note=stage.note)

    with bars, _tracking(draw, REDRAW_SECONDS) as report:
        yield report


def _lines(link: str | None) -> AbstractContextManager[Callback]:
    def write(text: str) -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)

    def draw(stage: _Stage) -> None:
        words = {"running": f"{stage.fraction:.0%}", "done": f"done in {stage.status}"}
        note = f" ({stage.note})" if stage.note else ""
        write(f"{stage.name}: {words.get(stage.state, stage.state)}{note}")

    if link:
        write(f"dashboard: {link}")
    return _tracking(draw, LOG_SECONDS)

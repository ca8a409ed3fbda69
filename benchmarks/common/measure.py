"""Clocks, a watch on memory, and Markdown tables."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import Any, NamedTuple, Self

import numpy as np
import psutil

GB = 1e9


class Timed(NamedTuple):
    value: Any
    seconds: float
    core_seconds: float


def timed(function: Callable, *arguments: Any, repeats: int = 1, **keywords: Any) -> Timed:
    """The quickest of `repeats` calls."""
    calls = []
    for _ in range(repeats):
        wall, core = time.perf_counter(), time.process_time()
        value = function(*arguments, **keywords)
        calls.append(Timed(value, time.perf_counter() - wall, time.process_time() - core))
    return min(calls, key=lambda call: call.seconds)


def in_new_process(function: Callable, *arguments: Any) -> Any:
    """So that no earlier import, compilation or freed memory flatters it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Watch:
    """The peak of the resident bytes of a process and all its descendants, added up every 0.15 s."""

    def __init__(self, process: psutil.Process | None = None, also: Callable[[], None] | None = None) -> None:
        self.process, self.also = process or psutil.Process(), also
        self.first = self.peak = self._resident()
        self._done, self._thread = threading.Event(), threading.Thread(target=self._poll)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _poll(self) -> None:
        while not self._done.wait(0.15):
            self.peak = max(self.peak, self._resident())
            if self.also:
                with suppress(psutil.NoSuchProcess):
                    self.also()

    def _resident(self) -> int:
        total = 0
        with suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    total += process.memory_info().rss
        return total


def error(predicted: np.ndarray, truth: np.ndarray, labelled: np.ndarray) -> float:
    """On the unlabelled rows."""
    return float(np.delete(predicted != truth, labelled).mean())


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints each row as it comes, so that a long run that is stopped still leaves its figures."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:,.2f}" if value < 10 else f"{value:,.1f}"
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)

"""Runs slow work in threads for the page's own thread, which polls for results and never waits."""

import logging
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ecb_dask.errors import InputError

T = TypeVar("T")


class Background:
    """Makes the jobs of one picture, and knows whether any of them is running or has failed."""

    def __init__(self, closed: threading.Event) -> None:
        self.closed, self.jobs = closed, list["Job[Any]"]()

    def job(self, doing: str, work: Callable[..., T]) -> "Job[T]":
        self.jobs.append(job := Job(doing, work, self.closed))
        return job

    @property
    def doing(self) -> str:
        return next((job.doing for job in self.jobs if job.is_running), "")

    @property
    def failure(self) -> str:
        return next((job.failure for job in self.jobs if job.failure), "")


class Job(Generic[T]):
    """Runs `work` in a thread whenever it is called with new arguments, one run at a time.

    Arguments that change again during a run are never worked on, so it does not fall behind.
    """

    def __init__(self, doing: str, work: Callable[..., T], closed: threading.Event) -> None:
        self.doing, self.work, self.closed = doing, work, closed
        self.is_running, self.failure = False, ""
        self._asked: tuple[Any, ...] | None = None
        self._done: tuple[tuple[Any, ...] | None, T | None] = None, None

    def latest(self, *arguments: Any) -> T | None:
        """Return the last result, which may be that of earlier arguments, or None until there is one."""
        if not (self.is_running or is_same(arguments, self._asked) or self.closed.is_set()):
            self._asked, self.is_running = arguments, True
            threading.Thread(target=self._run, args=arguments, name="ecb-map", daemon=True).start()
        return self._done[1]

    def exact(self, *arguments: Any) -> T | None:
        """Return the result of these very arguments, or None while it is not ready."""
        self.latest(*arguments)
        done_for, result = self._done
        return result if is_same(arguments, done_for) else None

    def _run(self, *arguments: Any) -> None:
        try:
            self._done, self.failure = (arguments, self.work(*arguments)), ""
        except Exception as error:  # Labelling goes on without the picture.
            if not (isinstance(error, InputError) or self.closed.is_set()):
                logging.getLogger(__name__).exception("%s failed", self.doing)
            self.failure = f"{self.doing} failed: {error}"
        self.is_running = False


def is_same(one: Any, other: Any) -> bool:
    """Compare plain values by equality, and anything else by identity, since it is replaced on a change."""
    if one is other:
        return True
    if type(one) is tuple and type(other) is tuple:
        return len(one) == len(other) and all(map(is_same, one, other))
    return isinstance(one, str | int | float) and type(one) is type(other) and one == other


class Changes:
    """Tells what has changed since it was last drawn, so that nothing is sent to the browser twice."""

    def __init__(self) -> None:
        self._drawn: dict[str, Any] = {}

    def is_new(self, part: str, value: Any) -> bool:
        is_new = not is_same(value, self._drawn.get(part))
        self._drawn[part] = value
        return is_new

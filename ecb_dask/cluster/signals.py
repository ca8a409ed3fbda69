"""Stopping on SIGTERM and Ctrl-C, in bounded time."""

import errno
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker

RESUMABLE = 75  # EX_TEMPFAIL
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # these stop a run too
GRACE_SECONDS = 7
STOPPED = "stopped; run the same command again to resume"

_may_stop = threading.Event()
_may_stop.set()
_stop_is_due = threading.Event()


class Stopped(Exception):
    """The run cannot go on now, but can be resumed. The message says why."""


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Turn the first SIGINT or SIGTERM into KeyboardInterrupt, so that clusters close.

    If closing hangs, the process ends. Every write is atomic, so ending at any moment loses nothing that was
    finished.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    deadline = threading.Timer(GRACE_SECONDS, _end_now)
    deadline.daemon = True

    def stop(*_: object) -> None:
        # Schedulers often signal twice, and the second must not break into the closing of the cluster.
        if not deadline.is_alive():
            deadline.start()
            if _may_stop.is_set():
                raise KeyboardInterrupt
            _stop_is_due.set()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except Exception as error:
        if deadline.is_alive():  # whatever broke, the stop broke it
            raise KeyboardInterrupt from error
        raise
    finally:
        # After a stop the deadline stays, as the interpreter's own exit waits for threads.
        if not deadline.is_alive():
            for number, handler in before.items():
                signal.signal(number, handler)


@contextmanager
def stop_deferred() -> Iterator[None]:
    """Put off a stop until the end of this block, since Dask cannot close a cluster that is half started."""
    _may_stop.clear()
    try:
        yield
    finally:
        _may_stop.set()
        if _stop_is_due.is_set():
            _stop_is_due.clear()
            raise KeyboardInterrupt


def block_interrupt() -> set[int | signal.Signals]:
    """Keep Ctrl-C from this thread and the processes that it starts, and return its earlier signal mask.

    Ctrl-C reaches the workers too, whose nannies would start them again just as the driver stops.
    """
    resource_tracker.ensure_running()  # whose start would undo the mask
    return signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _end_now() -> None:
    for child in multiprocessing.active_children():
        child.kill()
    try:
        os.write(2, f"ecb: {STOPPED}\n".encode())
    finally:
        os._exit(RESUMABLE)

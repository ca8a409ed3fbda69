"""Keeps Python's garbage collector off the libraries' objects, which would cost each command a second."""

import atexit
import gc
import sys
import traceback


def collect_rarely() -> None:
    """Set up the collector for a process that runs one command and then ends."""
    gc.set_threshold(50_000)
    gc.callbacks.append(_freeze_if_importing)
    atexit.register(gc.freeze)


def _freeze_if_importing(phase: str, _: dict[str, int]) -> None:
    """Take what an import has made out of this collection and all later ones, since it is never freed."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    if phase == "start" and "<frozen importlib._bootstrap>" in files:
        gc.freeze()

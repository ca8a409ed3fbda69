"""Standard output and error that outlive their reader, as in `ecb fit ... 2>&1 | head`."""

import os
import sys
from typing import Any, TextIO


class _ClosablePipe:
    """A stream that discards its text once the pipe is closed, so that the work goes on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except BrokenPipeError:
            self._discard_the_rest()
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            self._discard_the_rest()

    def _discard_the_rest(self) -> None:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())


def outlive_closed_pipes() -> None:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is not None:
            setattr(sys, name, _ClosablePipe(stream))


def say(message: str) -> None:
    """Print one line on standard error."""
    print("ecb:", *message.splitlines(), file=sys.stderr, flush=True)

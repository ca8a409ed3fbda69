"""An append-only file of entries. An entry is on the disk, whole, before `append` returns.

Each line is a CRC-32 in hexadecimal, a space, and JSON. The first holds the format's version. A last line
with no line break was cut short by a crash: nobody was told that it was saved, so it counts for nothing.
Appending needs no more of a file system than a lock, which is why this suits a cluster's shared disk.
"""

import fcntl
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ecb_dask.errors import InputError
from ecb_dask.io.locations import content_of, is_url
from ecb_dask.workflow import files

FORMAT_VERSION = 1
AT_A_TIME = 32


class Damaged(InputError):
    """Raised for a journal that cannot be trusted."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(
            f"{url}, which holds the run's labels, {cause}; copy it again, or start the folder anew"
            " with `ecb fit --fresh`"
        )


class Overtaken(Exception):
    """Raised when another process has appended since this one last read."""


class Journal:
    """One journal's file, which remembers how much of it this process has seen."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.size = 0  # of the whole lines that this process has read or written

    def read(self) -> Iterator[Any]:
        """Yield the entries.

        They are parsed a few at a time, as all at once keep the garbage collector busy.
        """
        content = content_of(self.url) or b""
        lines = content.split(b"\n")[:-1]
        if any(line[:8] != _checksum(line[9:]) for line in lines):
            raise Damaged(self.url, "is damaged")
        if lines and json.loads(lines[0][9:])["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.url} was written by a later version; upgrade ecb-dask")
        self.size = content.rfind(b"\n") + 1
        for first in range(1, len(lines), AT_A_TIME):
            yield from json.loads(
                b"[%s]" % b",".join([line[9:] for line in lines[first : first + AT_A_TIME]])
            )

    def append(self, entry: Any) -> None:
        """Add an entry. If this raises, the journal is as it was."""
        content = self._encoded(entry)
        if is_url(self.url):  # An object cannot grow, but it is replaced all at once.
            earlier = content_of(self.url) or b""
            if len(earlier) != self.size:
                raise Overtaken
            files.write(self.url, earlier + content)
        else:
            self._append_on_disk(content)
        self.size += len(content)

    def replace(self, entry: Any) -> None:
        """Make `entry` the only one, all at once."""
        self.size = 0
        files.write(self.url, content := self._encoded(entry))
        self.size = len(content)

    def _encoded(self, entry: Any) -> bytes:
        entries = [entry] if self.size else [{"format_version": FORMAT_VERSION}, entry]
        texts = (json.dumps(item, separators=(",", ":")).encode() for item in entries)
        return b"".join(b"%s %s\n" % (_checksum(text), text) for text in texts)

    def _append_on_disk(self, content: bytes) -> None:
        with open(self.url, "ab+", buffering=0) as file:
            with suppress(OSError):  # The run folder warns of a file system without locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            if file.seek(0, os.SEEK_END) != self.size:
                file.seek(max(self.size - 1, 0))
                if file.read().count(b"\n") != (self.size > 0):
                    raise Overtaken
                file.truncate(self.size)
            try:
                rest = memoryview(content)
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(self.size)
                raise
        if not self.size:  # A new file's name has to reach the disk too.
            folder = os.open(Path(self.url).parent, os.O_RDONLY)
            with suppress(OSError):
                os.fsync(folder)
            os.close(folder)


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)

"""Checkpoints in a folder: one file a key, which is a checksum and then an `.npz` of JSON and arrays."""

import io
import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

import ecb_dask.algorithms.pipeline  # noqa: F401  A new worker must know the kinds of value that it loads.
from ecb_dask import __version__
from ecb_dask.io.locations import content_of, remove
from ecb_dask.models.stored import pack, unpack
from ecb_dask.workflow import files

FORMAT_VERSION = 2
CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class CheckpointFolder:
    """Stores the results of stages by key. A damaged file counts as absent."""

    url: str

    def has(self, key: str) -> bool:
        return self._body(key) is not None

    def load(self, key: str) -> Any:
        body = self._body(key)
        if body is None:
            raise FileNotFoundError(f"the checkpoint {self.url}/{key} is gone or damaged")
        with np.load(io.BytesIO(body), allow_pickle=False) as arrays:
            return unpack(json.loads(arrays["tree"].tobytes()), arrays)

    def save(self, key: str, value: Any, make_folder: bool = True) -> None:
        tree, arrays = pack(value)
        arrays["tree"] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
        body = io.BytesIO()
        np.savez(body, allow_pickle=False, **arrays)
        files.write(f"{self.url}/{key}", _checksum(key, body.getbuffer()) + body.getbuffer(), make_folder)

    def get(self, key: str) -> Any:
        """Return the stored value, or None."""
        return self.load(key) if self.has(key) else None

    def add(self, key: str, value: Any) -> None:
        """Save a value unless the folder is gone, since a task may outlast a fit that was refused."""
        with suppress(FileNotFoundError):
            self.save(key, value, make_folder=False)

    def prune(self, keys: Iterable[str]) -> None:
        """Remove every file whose name starts with none of `keys`."""
        wanted = tuple(keys)
        for name in files.names_in(self.url):
            if not name.startswith(wanted):
                remove(f"{self.url}/{name}")

    def _body(self, key: str) -> memoryview | None:
        content = memoryview(content_of(f"{self.url}/{key}") or b"")
        body = content[CHECKSUM_BYTES:]
        return body if content[:CHECKSUM_BYTES] == _checksum(key, body) else None


def _checksum(key: str, body: memoryview) -> bytes:
    """Sum up the key and the versions too, so a renamed file, or another version's, counts as damaged."""
    start = zlib.crc32(f"{FORMAT_VERSION} {__version__} {key}".encode())
    return zlib.crc32(body, start).to_bytes(CHECKSUM_BYTES)

"""The size and checksum of every file in a zarr group, and a store that reads by them.

zarr reads a lost chunk as blanks, and a replaced one without a word. Through `CheckedStore`, a reader gets
the files of the version that it opened, or an error.
"""

import json
import re
import zlib
from collections.abc import Iterable
from typing import Any, TypeAlias

from numcodecs import Zstd
from zarr.storage import WrapperStore

from ecb_dask.blocks import Executor, task
from ecb_dask.errors import InputError
from ecb_dask.io.locations import content_of, digest, filesystem
from ecb_dask.io.stores import zarr_store

ROOT = "zarr.json"
CHECKSUMS = "label/checksums.json"  # inside an array, since zarr warns of strange files in a group
ZARR_FILE = re.compile(r"(.+/)?zarr\.json|.+/c(/\d+)*")  # and not a torn draft, or what a file manager leaves
FILES_A_TASK = 64
CHECKED_AT_ONCE = 2**26  # bytes; the chunks of a larger group are checked as they are read

Checksums: TypeAlias = dict[str, list[int]]  # by a file's name in the group: its size and its CRC-32


class CheckedStore(WrapperStore):
    """Reads a group, and refuses any file that differs from its checksum.

    `recorded` says whether the group has checksums. Those of version 0.1.0 have none.
    """

    def __init__(self, path: str, root: bytes | None, recorded: bool) -> None:
        super().__init__(zarr_store(path).with_read_only(True))
        self.path, self.root = path, root
        self.checksums = None
        if recorded or content_of(f"{path}/{CHECKSUMS}") is not None:
            try:
                self.checksums = read_checksums(path)
            except InputError:
                raise self.fault(CHECKSUMS) from None

    def check_files(self) -> None:
        """Check what can be checked cheaply now, before any long work."""
        if self.checksums is None:
            return
        sizes = _sizes(self.path)
        is_small = sum(sizes.values()) <= CHECKED_AT_ONCE
        if unknown := sizes.keys() - self.checksums.keys():
            raise self.fault(min(unknown))
        for name, expected in self.checksums.items():
            now = is_small or "/c/" not in name or name.endswith("/c/0")
            if sizes.get(name) != expected[0] or (now and checksum(f"{self.path}/{name}") != expected):
                raise self.fault(name)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        found = await super().get(key, prototype, byte_range)
        content = None if found is None else found.to_bytes()
        if self.checksums is not None:
            sound = _checksum_of(content) == self.checksums.get(key)
        else:
            root = await super().get(ROOT, prototype)
            same_version = root is not None and root.to_bytes() == self.root
            sound = same_version and ("/c/" not in key or _decompresses(content))
        if not sound:
            raise self.fault(key)
        return found

    def fault(self, name: str) -> InputError:
        """Return the error for a file that is not as expected."""
        if content_of(f"{self.path}/{ROOT}") != self.root:
            return InputError(f"{self.path} was replaced while it was being read; run this command again.")
        return damaged(f"{self.path}/{name}")


def damaged(file: str) -> InputError:
    return InputError(f"{file} is lost or damaged; copy it again, or repeat the command that wrote it.")


def checksum(file: str) -> list[int] | None:
    """Return a file's size and CRC-32, or None if it is not there."""
    return _checksum_of(content_of(file))


def group_checksum(path: str) -> str:
    """Return one checksum for all the files of a small group."""
    return digest((name, checksum(f"{path}/{name}")) for name in sorted(_sizes(path)))


def take_checksums(path: str, executor: Executor, names: Iterable[str] | None = None) -> dict[str, Any]:
    """Return the checksums of the named files, with None for a lost one; by default, those of all files."""
    names = sorted(_sizes(path) if names is None else names)
    batches = [names[first : first + FILES_A_TASK] for first in range(0, len(names), FILES_A_TASK)]
    parts = executor.compute([task("checksum", _checksum_batch, path, batch) for batch in batches])
    return {name: found for part in parts for name, found in part.items()}


def read_checksums(path: str) -> Checksums:
    try:
        checksums = json.loads(content_of(f"{path}/{CHECKSUMS}") or b"")
        return {name: [size, crc] for name, (size, crc) in checksums.items()}
    except (ValueError, TypeError, AttributeError):
        raise damaged(f"{path}/{CHECKSUMS}") from None


def write_checksums(path: str, checksums: Checksums) -> None:
    """Store the checksums. That of the group's own metadata is taken now, as sealing changes it."""
    fs, file = filesystem(f"{path}/{CHECKSUMS}")
    fs.pipe_file(file, json.dumps(checksums | {ROOT: checksum(f"{path}/{ROOT}")}).encode())


def renew_checksums(path: str, folders: tuple[str, ...], executor: Executor) -> None:
    """Take the checksums of some folders in a group again, and keep the others."""
    kept = {name: found for name, found in read_checksums(path).items() if not name.startswith(folders)}
    names = [name for name in _sizes(path) if name.startswith(folders)]
    write_checksums(path, kept | take_checksums(path, executor, names))


def _sizes(path: str) -> dict[str, int]:
    fs, root = filesystem(path)
    try:
        found = fs.find(root, detail=True)
    except FileNotFoundError:  # it is being moved
        return {}
    sizes = {name.removeprefix(f"{root}/"): info["size"] for name, info in found.items()}
    return {name: size for name, size in sizes.items() if ZARR_FILE.fullmatch(name)}


def _checksum_batch(path: str, names: list[str]) -> dict[str, list[int] | None]:
    return {name: checksum(f"{path}/{name}") for name in names}


def _checksum_of(content: bytes | None) -> list[int] | None:
    return None if content is None else [len(content), zlib.crc32(content)]


def _decompresses(chunk: bytes | None) -> bool:
    try:
        return bool(chunk and Zstd().decode(chunk))
    except (RuntimeError, ValueError, MemoryError):
        return False

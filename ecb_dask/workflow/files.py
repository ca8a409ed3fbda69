"""Lists and writes whole files, in the same way on a disk and in an object store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from ecb_dask.cluster.signals import NO_SPACE
from ecb_dask.errors import InputError
from ecb_dask.io.locations import filesystem, is_url, remove

LEASE = ".lease-"  # stands between the name of a lock and the number of a lease on it


def names_in(folder: str, leases: bool = False) -> list[str]:
    """List a folder, without a lock's leases and the object that stands for an empty folder."""
    fs, path = filesystem(folder)
    try:
        entries = [entry.rstrip("/") for entry in fs.ls(path, detail=False) if entry != f"{path}/"]
    except (FileNotFoundError, NotADirectoryError):
        return []
    names = [entry.rpartition("/")[2] for entry in entries]
    return [name for name in names if leases or not (name.startswith(".ecb-") and LEASE in name)]


def write(url: str, content: bytes, make_folder: bool = True) -> None:
    """Write a file so that a reader sees the earlier content or the new, and never a part."""
    if is_url(url):
        fs, path = filesystem(url)
        fs.pipe_file(path, content)
        return
    target = Path(url)
    if make_folder:
        target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid4().hex}.partial")
    try:
        draft.write_bytes(content)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def move(source: str, target: str) -> None:
    """Move a folder within one file system, where in an object store it is only its files."""
    if not is_url(source):
        os.rename(source, target)
        return
    (fs, old), new = filesystem(source), filesystem(target)[1]
    for file in fs.find(old):
        fs.cp_file(file, new + file.removeprefix(old))
    remove(source)


def clear(folder: str) -> None:
    """Remove a folder to which the last tasks of a failed run may still be adding files."""
    for _ in range(10):
        with suppress(OSError):
            return remove(folder)
    return remove(folder)


@contextmanager
def writing(out: str) -> Iterator[None]:
    """Turn a failure to write to `out` into an `InputError`: no permission, no bucket or no credentials."""
    try:
        yield
    except Exception as error:
        refused = isinstance(error, OSError) and error.errno not in NO_SPACE
        if not (refused or type(error).__module__.startswith("botocore")):
            raise
        raise InputError(f"cannot write to {out} ({error}); check it, or choose another --out") from error

"""Checks that workers arrive, have our version, and see the data and the output folder."""

import hashlib
import os
import posixpath
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import Client
from distributed.comm import get_address_host
from fsspec import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from ecb_dask import __version__
from ecb_dask.blocks import Executor, Lazy
from ecb_dask.errors import InputError
from ecb_dask.io.locations import is_url, listing

COMPARED_FILES, COMPARED_BYTES = 16, 2**16


@dataclass
class CheckingExecutor(Executor):
    """Checks every new host before it returns a result, since workers may join at any time."""

    read: Sequence[str] = ()
    write: str | None = None
    checked: set[str] = field(default_factory=set)

    def check_new_hosts(self) -> None:
        if hosts := set(map(get_address_host, self.client.nthreads())) - self.checked:
            check_workers(self.client, self.read, self.write)
            self.checked.update(hosts)

    def compute(self, wanted: Sequence[Lazy], watch: Sequence[Lazy] = ()) -> list[Any]:
        values = super().compute(wanted, watch)
        self.check_new_hosts()
        return values


def await_workers(arrived: Callable[[], bool], scheduler: str, wait: float) -> None:
    """Wait until `arrived()` is true, or raise `InputError` after `wait` seconds."""
    deadline = time.monotonic() + wait
    while not arrived():
        if time.monotonic() > deadline:
            raise InputError(
                f"The workers did not reach {scheduler} within {wait:g} s. If they are still queued, raise "
                "--worker-wait; if they started, read their logs and check the network `interface`."
            )
        time.sleep(0.1)


def check_workers(client: Client, read: Iterable[str | Path] = (), write: str | Path | None = None) -> None:
    """Raise `InputError` unless each worker has this version, sees `read` and can write in `write`.

    Give the absolute paths or URLs that tasks will use. `write` need not exist, and is left as it was.
    """
    _check_versions(client)
    for path in map(str, read):
        # A web server may hide a folder from everyone, and still serve the files in it.
        if _sees(path) and (worker := _first_to_fail(client, _sees, path)):
            raise InputError(
                f"The worker {worker} cannot see {path}. Put the data on storage that all nodes share."
            )
        if not is_url(path):
            _check_same_content(client, path)
    if write is not None:
        _check_output(client, str(write))


def _check_versions(client: Client) -> None:
    # The function comes from the standard library, since ours may be missing there.
    found = {f"worker {k}": v for k, v in client.run(version, "ecb-dask", on_error="return").items()}
    try:
        found["scheduler"] = client.run_on_scheduler(version, "ecb-dask")
    except ModuleNotFoundError as error:
        found["scheduler"] = error
    for who, theirs in found.items():
        if theirs != __version__ and not isinstance(theirs, OSError):
            has = f"ecb-dask {theirs}" if isinstance(theirs, str) else "no ecb-dask"
            raise InputError(f"The {who} has {has}. Install version {__version__} there, as here.")


def _check_same_content(client: Client, path: str) -> None:
    """Compare some of the files on each worker, whose own disk may hold other data of the same name."""
    names = sorted(name for name in listing(path) if os.path.isfile(name) and "/." not in name[len(path) :])
    chosen = names[:: len(names) // COMPARED_FILES + 1]
    ours = _digest(chosen)
    for worker, theirs in client.run(_digest, chosen, on_error="return").items():
        # The second look is for files that are changing, which is not this check's concern.
        if isinstance(theirs, str) and theirs != ours and _digest(chosen) == ours:
            raise InputError(
                f"The worker {worker} has other data at {path}. Put the data on storage that all nodes share."
            )


def _digest(names: list[str]) -> str:
    """Return a checksum of each file's size, start and end."""
    hashed = hashlib.sha256()
    for name in names:
        with suppress(OSError), open(name, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            for start in 0, max(size - COMPARED_BYTES, 0):
                hashed.update(b"%d %s" % (size, os.pread(file.fileno(), COMPARED_BYTES, start)))
    return hashed.hexdigest()


def _check_output(client: Client, folder: str) -> None:
    """Have the workers rewrite a file made here, since a node's disk may have a folder of the same name."""
    fs, path = url_to_fs(folder)
    while isinstance(fs, LocalFileSystem) and not fs.isdir(path):
        path = posixpath.dirname(path)
    probe = f"{path}/.ecb-probe-{uuid4().hex}"
    try:
        fs.touch(probe)
    except OSError as error:
        raise InputError(f"Cannot write in {folder} ({error}). Choose another --out.") from error
    try:
        if worker := _first_to_fail(client, _rewrites, fs.unstrip_protocol(probe)):
            raise InputError(
                f"The worker {worker} cannot write in {folder}. Put --out on storage that all nodes share."
            )
    finally:
        fs.rm_file(probe)


def _first_to_fail(client: Client, check: Callable[[str], bool], path: str) -> str | None:
    """Return the first worker on which `check(path)` fails, or None. A worker that is lost has not failed."""
    for worker, answer in client.run(check, path, on_error="return").items():
        if answer is not True and not isinstance(answer, OSError):
            return worker if answer is False else f"{worker} ({answer})"
    return None


def _sees(url: str) -> bool:
    fs, path = url_to_fs(url)
    try:
        return bool(fs.exists(path) or fs.glob(path))
    except OSError:
        return False


def _rewrites(url: str) -> bool:
    fs, path = url_to_fs(url)
    try:
        fs.cat_file(path)
        fs.touch(path)
    except OSError:
        return False
    return True

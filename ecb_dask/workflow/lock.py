"""One writer a folder.

On a disk the operating system holds the lock, so it ends when its process does. An object store has no locks,
and Lustre and NFS can be mounted without them. There the writer holds a lease: a small file that it keeps
rewriting. Another writer watches that file, and takes over only if it stands still, so the clocks of two
machines are never compared.
"""

import _thread
import fcntl
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

from ecb_dask.errors import InputError
from ecb_dask.io.locations import content_of, filesystem, is_url
from ecb_dask.workflow import files

logger = logging.getLogger(__name__)

RENEW_SECONDS, LEASE_SECONDS = 2.0, 30.0
GONE = b"gone"  # stands for the content of a lease that was given up


@contextmanager
def locked(file: str | Path, out: str) -> Iterator[None]:
    """Lock `file`, a path or a URL, which guards `out`. On a disk, it and its folder are made if need be."""
    with ExitStack() as stack:
        if is_url(str(file)) or not _flock(Path(file), out, stack):
            stack.enter_context(_leased(str(file), out))
        yield


def _flock(file: Path, out: str, stack: ExitStack) -> bool:
    """Lock `file` until `stack` closes. Return False if its file system has no locks."""
    file.parent.mkdir(parents=True, exist_ok=True)
    handle = stack.enter_context(file.open("ab+", buffering=0))
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        handle.seek(0)
        raise _busy(handle.read(), out) from None
    except OSError:
        return False
    if not os.fstat(handle.fileno()).st_nlink:  # the last writer removed the file as it finished
        return _flock(file, out, stack)
    handle.truncate(0)
    handle.write(_this_process())
    return True


@contextmanager
def _leased(file: str, out: str) -> Iterator[None]:
    """Hold a lease on `file`. A writer that stood still for so long that another took over is interrupted."""
    holder = b"%s\n%s " % (_this_process(), uuid4().hex.encode())
    lease = _take_lease(file, out, holder)
    done, lost = threading.Event(), threading.Event()

    def renew() -> None:
        renewed = time.time()  # unlike the monotonic clock, it runs on while the machine sleeps
        for beat in count():
            if done.wait(RENEW_SECONDS):
                return
            with suppress(Exception):  # the store may be out of reach for a while
                now = time.time()
                if now - renewed > LEASE_SECONDS / 2 and not _content(lease).startswith(holder):
                    lost.set()
                    return _thread.interrupt_main()
                files.write(lease, b"%s%d" % (holder, beat), make_folder=False)
                renewed = now

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        if lost.is_set():
            raise InputError(f"another run took over {out} while this one stood still; choose another --out")
        _drop(lease)


def _take_lease(file: str, out: str, holder: bytes) -> str:
    """Create the next lease once the last has lapsed, and return its path.

    Leases are numbered, and only one writer can create the next, so only one takes over from a dead writer.
    """
    fs, path = filesystem(file)
    prefix = f"{path.rpartition('/')[2]}{files.LEASE}"
    while True:
        names = files.names_in(file.rpartition("/")[0], leases=True)
        numbers = sorted(int(name.removeprefix(prefix)) for name in names if name.startswith(prefix))
        earlier = [f"{file}{files.LEASE}{number}" for number in numbers]
        if earlier and not _has_lapsed(earlier[-1], out):
            continue
        suffix = f"{files.LEASE}{max(numbers, default=0) + 1}"
        with suppress(FileExistsError):
            with fs.open(path + suffix, "xb") as handle:
                handle.write(holder)
            for lease in earlier:
                _drop(lease)
            return file + suffix


def _has_lapsed(lease: str, out: str) -> bool:
    """Watch a lease until it lapses, or is given up. Raise `InputError` if its holder renews it."""
    first, start, told = _content(lease), time.monotonic(), False
    while (waited := time.monotonic() - start) < LEASE_SECONDS:
        time.sleep(RENEW_SECONDS / 4)
        if (now := _content(lease)) == GONE:
            return False
        if now != first:
            raise _busy(now, out)
        if not told and (told := waited > 2 * RENEW_SECONDS):
            logger.warning("The last run in %s seems dead; waiting %g s to be sure.", out, LEASE_SECONDS)
    return True


def _content(lease: str) -> bytes:
    return GONE if (content := content_of(lease)) is None else content


def _drop(lease: str) -> None:
    fs, path = filesystem(lease)
    with suppress(FileNotFoundError):
        fs.rm_file(path)


def _this_process() -> bytes:
    return f"process {os.getpid()} on {socket.gethostname()}".encode()


def _busy(content: bytes, out: str) -> InputError:
    holder = content.decode(errors="replace").partition("\n")[0] or "just started"
    return InputError(
        f"another run ({holder}) is writing to {out}; wait for it, stop it, or choose another --out"
    )

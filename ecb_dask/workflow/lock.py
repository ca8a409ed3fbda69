"""One writer a folder. The operating system holds the lock, so it ends when its process does."""

import fcntl
import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ecb_dask.errors import InputError, InputWarning


@contextmanager
def locked(file: Path, out: str) -> Iterator[None]:
    """Lock `file`, which guards `out`, making it and its folder if need be."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab+", buffering=0) as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = file.read_text() or "just started"
            raise InputError(
                f"another run ({holder}) is writing to {out}; wait for it, stop it, or choose another --out"
            ) from None
        except OSError:  # Lustre and NFS can be mounted without locks
            message = f"{out} is on a file system without locks; see that only one run writes to it"
            warnings.warn(message, InputWarning, stacklevel=1)
        handle.truncate(0)
        handle.write(f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield

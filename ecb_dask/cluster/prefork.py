"""Starts local workers quickly, from a process that has imported the libraries already.

Importing them is most of a small run. A fork server does it once for all workers, while this process opens
the inputs. A worker, or the replacement for a dead one, then starts in a moment.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import forkserver

import dask
import psutil

from ecb_dask.cluster.environment import WORKER_ENVIRONMENT
from ecb_dask.cluster.signals import block_interrupt

PRELOAD = ["ecb_dask.cluster.preload"]


@contextmanager
def preforked_workers() -> Iterator[None]:
    """Make Dask fork its local workers from a server. If none can start, they are only slower to start."""
    try:
        # On other systems, libraries do not survive a fork.
        if sys.platform != "linux" or not _start_server():
            yield
            return
        from distributed.utils import get_mp_context  # only now, so that the server does not wait for it

        with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
            get_mp_context()  # Dask sets its own list once, which a second server would load.
            forkserver.set_forkserver_preload(PRELOAD)
            yield
    finally:
        _stop_server()


def _start_server() -> bool:
    """Start the fork server, and return whether that worked.

    Libraries read their thread limits as they load, so the server gets the environment that a nanny would
    set.
    """
    wanted = dask.config.get("distributed.nanny.pre-spawn-environ", {}) | WORKER_ENVIRONMENT
    before = dict(os.environ)
    os.environ.update({name: str(value) for name, value in wanted.items() if value is not None})
    mask = block_interrupt()
    try:
        forkserver.set_forkserver_preload(PRELOAD)
        forkserver.ensure_running()
    except OSError:  # its socket is in TMPDIR, and a socket's path has at most 107 bytes
        return False
    finally:
        os.environ.clear()
        os.environ.update(before)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return True


def _stop_server() -> None:
    """Kill the fork server, which would otherwise finish its imports and outlive a run that ends early."""
    for child in psutil.Process().children():
        with suppress(psutil.Error, ChildProcessError):
            if repr(PRELOAD) in " ".join(child.cmdline()):
                child.kill()
                # Not reaped: `multiprocessing` does that, and so learns that it needs a new server.
                os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)

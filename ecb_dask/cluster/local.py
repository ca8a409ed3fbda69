"""A cluster on this machine, which listens on loopback only."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import LocalCluster

from ecb_dask.errors import InputError

LOOPBACK = "127.0.0.1"

# Ctrl-C reaches the workers too, whose nannies would start them again just as the driver stops.
IGNORE_INTERRUPT = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def local_cluster(options: dict[str, Any]) -> Iterator[LocalCluster]:
    options = {
        "host": LOOPBACK,
        "dashboard_address": f"{LOOPBACK}:8787",
        "threads_per_worker": 1,
        "silence_logs": logging.ERROR,
        "env": {"NUMBA_NUM_THREADS": 1},
        "preload": [IGNORE_INTERRUPT],
    } | options
    _check_size(options)
    with _environment_restored():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Port \d+ is already in use")
            cluster = LocalCluster(**options)
        with cluster:
            yield cluster


def _check_size(options: dict[str, Any]) -> None:
    if options.get("n_workers", 1) < 1:
        raise InputError(f"A cluster of {options['n_workers']} workers can do no work; ask for 1 or more.")
    try:
        parse_bytes(options.get("memory_limit", 0))
    except ValueError as error:
        raise InputError(f"{options['memory_limit']!r} is no amount of memory; write it like 4GB.") from error


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Nannies set their workers' thread limits in this process's environment, and leave them there."""
    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"]
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)

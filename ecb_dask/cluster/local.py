"""A cluster on this machine, which listens on loopback only, and takes no client without its keys."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import LocalCluster, Nanny, Security, Status, Worker

from ecb_dask.cluster import network
from ecb_dask.cluster.configs import check_names
from ecb_dask.cluster.environment import ALLOCATOR, WORKER_ENVIRONMENT
from ecb_dask.cluster.network import LOOPBACK
from ecb_dask.cluster.signals import block_interrupt, stop_deferred
from ecb_dask.errors import InputError

# All workers import it at once, instead of one after another as each gets its first task.
PIPELINE = "ecb_dask.algorithms.pipeline"
START_ATTEMPTS = 3
# Dask closes for good a nanny whose worker is slow to come back, and nothing here would replace it.
NANNIES_STAY = {"distributed.deploy.lost-worker-timeout": "1h"}
# glibc reads its settings as a process starts, which is before a worker applies its `env`.
PRE_SPAWN = "distributed.nanny.pre-spawn-environ"


class _Nanny(Nanny):
    async def instantiate(self) -> Status:
        """Try again if a worker is killed as it starts. Dask restarts only one that was running."""
        block_interrupt()  # This is the cluster's own thread.
        for _ in range(START_ATTEMPTS):
            status = await super().instantiate()
            if status == Status.running or self.status not in (Status.init, Status.starting):
                break
        return status

    async def kill(self, timeout: float = 5, reason: str = "nanny-kill") -> None:
        """On closing, kill the worker at once, since nothing that it is doing is wanted."""
        if self.status == Status.closing and self.process is not None and self.process.is_alive():
            with suppress(ValueError):  # it has just ended by itself
                await self.process.process.kill()  # type: ignore[union-attr]
        await super().kill(timeout, reason)


@contextmanager
def local_cluster(given: dict[str, Any]) -> Iterator[LocalCluster]:
    """Yield a cluster on this machine. `given` has keyword arguments of `LocalCluster`."""
    check_names(given, LocalCluster, Nanny, Worker)
    options: dict[str, Any] = {"host": LOOPBACK, "threads_per_worker": 1}
    options |= given
    _check_size(options)
    _check_loopback(options)
    options.setdefault("silence_logs", logging.ERROR)
    tls = network.tls_settings(given.get("security", True))
    asked = {"dashboard_address": given.get("dashboard_address")} | given.get("scheduler_kwargs", {})
    scheduler = network.dashboard_options(asked)
    _check_loopback(scheduler)
    options |= {"security": Security(**tls), "scheduler_kwargs": scheduler}
    if options.get("processes", True):
        options["env"] = WORKER_ENVIRONMENT | given.get("env", {})
        options["worker_class"] = _Nanny
        options.setdefault("preload", [PIPELINE])
    else:  # Dask would choose its in-process protocol, which takes no host
        options.setdefault("protocol", "tls://" if tls else "tcp://")
    with (
        dask.config.set(NANNIES_STAY | {PRE_SPAWN: ALLOCATOR | dask.config.get(PRE_SPAWN)}),
        _environment_restored(),
        network.pages(scheduler),
        ExitStack() as stack,
    ):
        with stop_deferred():
            cluster = stack.enter_context(LocalCluster(**options))
        network.close_unwanted_dashboard(cluster, scheduler)
        yield cluster


def _check_size(options: dict[str, Any]) -> None:
    for name in ("n_workers", "threads_per_worker"):
        if not isinstance(count := options.get(name, 1), int) or count < 1:
            raise InputError(f"{name} is {count!r}; a local cluster needs a whole number from 1.")
    if isinstance(memory := options.get("memory_limit"), str) and memory != "auto":
        try:
            has_unit = parse_bytes(memory) >= 10**6
        except ValueError:
            has_unit = False
        if not has_unit:
            raise InputError(f"A worker cannot have {memory!r} of memory; write it with a unit, like 4GB.")


def _check_loopback(options: dict[str, Any]) -> None:
    for name in ("host", "ip", "interface", "dashboard_address", "worker_dashboard_address"):
        value = options.get(name)
        if value is not None and str(value).split(":")[0] not in (LOOPBACK, "localhost"):
            raise InputError(
                f"`{name}: {value}` would open a local cluster to the network. "
                f"Name {LOOPBACK}, and reach it through an SSH tunnel."
            )


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Undo the thread limits that nannies set in this process's environment for their workers."""
    names = [*dask.config.get(PRE_SPAWN), "PYTHONHASHSEED"]
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)

"""Starts or joins the cluster that the command line names."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future
from distributed.deploy import Cluster

from ecb_dask.cluster.allocation import allocation_cluster
from ecb_dask.cluster.checks import await_workers
from ecb_dask.cluster.configs import read_cluster_file
from ecb_dask.cluster.local import local_cluster
from ecb_dask.cluster.queues import queue_cluster
from ecb_dask.cluster.signals import Stopped, stop_deferred
from ecb_dask.errors import InputError

WORKER_WAIT = 600.0
SCHEDULER_WAIT = 30.0
WATCH_SECONDS = 2.0


@contextmanager
def connect(
    workers: int | None = None,
    memory_per_worker: str | None = None,
    scheduler: str | None = None,
    cluster_file: str | Path | None = None,
    wait: float = WORKER_WAIT,
    dashboard: bool = False,
) -> Iterator[Client]:
    """Yield a client that has at least one worker. Whatever was started here is closed on leaving.

    `scheduler` is the address or scheduler file of a running cluster, and `cluster_file` describes one to
    start. With neither, a local cluster starts. `wait` bounds the seconds spent with no worker. `dashboard`
    gives a cluster that is started here Dask's dashboard.
    """
    local: dict[str, Any] = {"n_workers": workers, "memory_limit": memory_per_worker}
    local = {name: value for name, value in local.items() if value is not None}
    if bool(local) + (scheduler is not None) + (cluster_file is not None) > 1:
        raise InputError("Choose one of --workers (with --memory-per-worker), --scheduler and --cluster.")
    if not 0 < wait < float("inf"):
        raise InputError(f"--worker-wait is {wait:g}; give a number of seconds above 0.")
    if dashboard and scheduler is not None:
        raise InputError("A running cluster has its own dashboard, or none; drop --dashboard.")

    # A last message can meet a closed connection after Dask has lifted its silence, and it logs a traceback.
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)
    with ExitStack() as stack:
        if scheduler is not None:
            client = stack.enter_context(_join(scheduler, min(wait, SCHEDULER_WAIT)))
        else:
            kind, options = ("local", local) if cluster_file is None else read_cluster_file(cluster_file)
            if dashboard:
                name = "scheduler_kwargs" if kind == "local" else "scheduler_options"
                options[name] = (options.get(name) or {}) | {"dashboard": True}
            stack.enter_context(dask.config.set({"distributed.scheduler.no-workers-timeout": f"{wait}s"}))
            cluster = stack.enter_context(_start(kind, options, wait))
            with stop_deferred():
                client = stack.enter_context(Client(cluster))
        await_workers(lambda: bool(client.nthreads()), client.scheduler.address, wait)
        if scheduler is not None:
            stack.enter_context(_stopping_without_workers(client, wait))
        yield client


def no_worker(wait: float) -> Stopped:
    """Return the error for a cluster that has had no worker for `wait` seconds."""
    return Stopped(f"there has been no worker for {wait:g} s; read their logs")


@contextmanager
def _stopping_without_workers(client: Client, wait: float) -> Iterator[None]:
    """Cancel our tasks once a joined cluster has had no worker for `wait` seconds.

    Its scheduler serves others too, so its settings are left alone.
    """
    without_workers = False

    async def watch() -> None:
        nonlocal without_workers
        last_seen = time.monotonic()
        while True:
            await asyncio.sleep(min(wait / 4, WATCH_SECONDS))
            if not without_workers and await client.scheduler.ncores():
                last_seen = time.monotonic()
            elif without_workers := time.monotonic() - last_seen > wait:
                await client.cancel([Future(key, client) for key in list(client.futures)], asynchronous=True)

    loop: Any = client.loop
    watching = asyncio.run_coroutine_threadsafe(watch(), loop.asyncio_loop)
    try:
        yield
    except Exception as error:
        if without_workers:
            raise no_worker(wait) from error
        if client.status != "running":
            raise Stopped("the scheduler is gone; start it again") from error
        raise
    finally:
        watching.cancel()


def _start(kind: str, options: dict[str, Any], wait: float) -> AbstractContextManager[Cluster]:
    if kind == "local":
        return local_cluster(options)
    if kind == "slurm-runner":
        return allocation_cluster(options, wait)
    return queue_cluster(kind, options)


def _join(scheduler: str, wait: float) -> Client:
    where = "scheduler_file" if os.path.isfile(scheduler) else "address"
    if where == "address" and ":" not in scheduler:
        raise InputError(f"The scheduler {scheduler} is neither a file nor an address like tcp://host:8786.")
    try:
        return Client(**{where: scheduler}, timeout=wait)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the scheduler {scheduler} ({error}). Check that it runs there, "
            "and for tls:// that Dask's configuration names its keys."
        ) from error

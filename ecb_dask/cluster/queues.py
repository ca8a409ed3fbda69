"""Workers as jobs of Slurm, PBS, SGE or LSF, through dask-jobqueue."""

import asyncio
import logging
import math
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Security, SpecCluster, Status

from ecb_dask.cluster import network
from ecb_dask.cluster.environment import job_environment
from ecb_dask.cluster.signals import stop_deferred
from ecb_dask.errors import InputError
from ecb_dask.io.locations import require

logger = logging.getLogger(__name__)

NODE_SCRATCH = '"${SLURM_TMPDIR:-${TMPDIR:-/tmp}}"'  # expanded by the job's shell, on its own node


@contextmanager
def queue_cluster(kind: str, options: dict[str, Any]) -> Iterator[SpecCluster]:
    """Submit enough jobs for `n_workers`, replace those that are lost, and cancel them all on leaving."""
    options = dict(options)
    workers = options.pop("n_workers", 1)
    if not isinstance(workers, int) or workers < 1:
        raise InputError(f"n_workers is {workers!r}; a cluster needs a whole number from 1.")
    with empty_queue_cluster(kind, options) as cluster:
        try:
            cluster.sync(_submit, cluster, math.ceil(workers / cluster.new_spec["options"]["processes"]))
        except (RuntimeError, OSError) as error:
            said = " ".join(str(error).rpartition("stderr:")[2].split())
            raise InputError(
                f"{cluster.job_cls.submit_command} did not take the workers' job ({said}). "
                f"Check the cluster file, and that this machine can submit to {kind}."
            ) from error
        keeper = asyncio.run_coroutine_threadsafe(_replace_lost_jobs(cluster), cluster.loop.asyncio_loop)
        try:
            yield cluster
        finally:
            keeper.cancel()


@contextmanager
def empty_queue_cluster(kind: str, given: dict[str, Any]) -> Iterator[Any]:
    """Yield a cluster that has its scheduler and its job script, but has submitted no job."""
    cluster_class = getattr(import_jobqueue(), f"{kind.upper()}Cluster")

    class Job(cluster_class.job_cls):  # type: ignore[name-defined]
        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # closing the cluster asserts this of every job still in memory

    # A site's jobqueue.yaml fills in what the file leaves out.
    site = dask.config.get(f"jobqueue.{given.get('config_name', kind)}", {})
    known = {name.replace("-", "_"): value for name, value in site.items() if value is not None} | given
    with ExitStack() as stack:
        keys = stack.enter_context(network.private_folder(known.get("shared_temp_directory")))
        options = given | _safe_defaults(kind, known, keys)
        stack.enter_context(network.pages(scheduler := dict(options["scheduler_options"])))
        try:
            with stop_deferred():
                cluster = stack.enter_context(cluster_class(job_cls=Job, **options))
        except (ValueError, TypeError, RuntimeError, OSError) as error:
            said = re.split(r"\. Very likely|, for example|\n", str(error))[0]
            raise InputError(f"The {kind} cluster cannot start: {said}. Correct the cluster file.") from error
        network.close_unwanted_dashboard(cluster, scheduler)
        yield cluster


def _safe_defaults(kind: str, known: dict[str, Any], keys: Path) -> dict[str, Any]:
    """Return the options that encrypt the cluster, limit its threads and close its web pages."""
    tls = network.tls_settings(known.get("security", True), keys)
    scheduler = network.scheduler_options(known.get("scheduler_options") or {}, known.get("interface"))
    limits = " ".join(f"{name}={value}" for name, value in job_environment(scheduler["dashboard"]).items())
    extra = _lines(known, "worker_extra_args")
    # Left alone, a worker listens on every address, for HTTP too.
    ports = ["--no-dashboard", "--dashboard-address", network.ANY_LOOPBACK_PORT]
    if not known.get("interface") and not re.search("--(interface|host|listen-address)", " ".join(extra)):
        ports += ["--host", '"$(hostname)"']
    directives = _lines(known, "job_extra_directives")
    if kind == "sge" and not any("-S" in line.split() for line in directives):
        directives.append("-S /bin/bash")  # Grid Engine ignores the shebang, and its default shell is csh
    return {
        "security": Security(**tls) if tls else None,
        "processes": known.get("processes", known.get("cores")),
        "local_directory": known.get("local_directory", NODE_SCRATCH),
        "job_script_prologue": [*_lines(known, "job_script_prologue"), f"export {limits}"],
        "worker_extra_args": [*ports, *extra],
        "job_extra_directives": directives,
        "scheduler_options": scheduler,
    }


def _lines(known: dict[str, Any], name: str) -> list[str]:
    value = known.get(name) or []
    return [value] if isinstance(value, str) else list(map(str, value))


def import_jobqueue() -> Any:
    """Import dask-jobqueue, and restore the handler of Ctrl-C, which that import replaces."""
    handler = signal.getsignal(signal.SIGINT)
    module = require("dask_jobqueue")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler)
    return module


async def _submit(cluster: SpecCluster, jobs: int, in_place_of: list[str] | None = None) -> None:
    """Submit some jobs. Unlike `cluster.scale`, this raises if the queue refuses one."""
    for _ in range(jobs):
        cluster.worker_spec.update(cluster.new_worker_spec())
    for job in in_place_of or []:
        del cluster.worker_spec[job]
    await cluster


async def _replace_lost_jobs(cluster: SpecCluster) -> None:
    """Submit a new job for each that has had workers, and then none for longer than a restart takes.

    A job that never brings a worker is not replaced, so a broken job script cannot flood the queue.
    """
    patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    last_seen: dict[str, float] = {}
    while True:
        await asyncio.sleep(0.5)
        now = time.monotonic()
        for worker in cluster.scheduler.workers.values():
            names = {worker.name, str(worker.name).rpartition("-")[0]}  # one of several is JOB-0, JOB-1...
            last_seen |= dict.fromkeys(names & cluster.worker_spec.keys(), now)
        if lost := [job for job, seen in last_seen.items() if now - seen > patience]:
            last_seen = {job: seen for job, seen in last_seen.items() if job not in lost}
            logger.warning("Lost %d of the workers' jobs; submitting as many again", len(lost))
            try:
                await _submit(cluster, len(lost), in_place_of=lost)
            except RuntimeError as error:
                logger.warning("The queue refused a job: %s", error)

"""Workers on the tasks of the Slurm allocation that this process runs in.

The driver holds the scheduler and calls `srun` itself. So it alone reads the input and gets the signals,
bad input starts nothing, and when it dies the workers end too.
"""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Nanny, Scheduler, Security, SpecCluster, Worker

from ecb_dask.cluster import network
from ecb_dask.cluster.checks import await_workers
from ecb_dask.cluster.configs import check_names
from ecb_dask.cluster.environment import job_environment
from ecb_dask.cluster.signals import stop_deferred
from ecb_dask.errors import InputError
from ecb_dask.io.locations import require

OPTIONS = ("scheduler_options", "worker_options", "interface", "security", "shared_temp_directory")
SECONDS_TO_END = 3


@contextmanager
def allocation_cluster(given: dict[str, Any], wait: float) -> Iterator[SpecCluster]:
    """Yield a cluster with a worker on each task of this Slurm job but the first, which is the driver's."""
    if unknown := set(given) - set(OPTIONS):
        raise InputError(f"The cluster file has `{unknown.pop()}`; slurm-runner takes {', '.join(OPTIONS)}.")
    scheduler = network.scheduler_options(given.get("scheduler_options") or {}, given.get("interface"))
    worker: dict[str, Any] = {"interface": given.get("interface"), "death_timeout": wait}
    worker |= given.get("worker_options") or {}
    check_names(scheduler, Scheduler)
    check_names(worker, Nanny, Worker)
    require("dask_jobqueue")
    workers = int(os.environ.get("SLURM_NTASKS", 0)) - 1
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        raise InputError("slurm-runner calls srun itself; run `ecb` once, with no srun before it.")
    if workers < 1:
        raise InputError("slurm-runner needs a Slurm job with --ntasks of 2 or more; see many_nodes.sbatch.")

    with ExitStack() as stack:
        folder = stack.enter_context(network.private_folder(given.get("shared_temp_directory")))
        worker["security"] = network.tls_settings(given.get("security", True), folder)
        security = Security(**worker["security"])
        scheduler |= {"security": security, "scheduler_file": str(folder / "scheduler.json")}
        stack.enter_context(network.pages(scheduler))
        spec = {"cls": Scheduler, "options": {"port": 0} | scheduler}
        with stop_deferred():
            cluster = stack.enter_context(
                SpecCluster(scheduler=spec, security=security, silence_logs=logging.ERROR)
            )
        network.close_unwanted_dashboard(cluster, scheduler)
        srun = stack.enter_context(_srun(scheduler, worker))

        def arrived() -> bool:
            if srun.poll() is not None:
                raise InputError(f"srun ended with code {srun.returncode}; its reason stands above.")
            return len(cluster.scheduler.workers) >= workers

        await_workers(arrived, cluster.scheduler_address, wait)
        yield cluster


@contextmanager
def _srun(scheduler: dict[str, Any], worker: dict[str, Any]) -> Iterator[subprocess.Popen]:
    cpus = os.environ.get("SLURM_CPUS_PER_TASK", "1")  # srun does not inherit it in every version
    carry_on_without_a_task = ["--wait=0", "--kill-on-bad-exit=0", "--no-kill"]
    command = ["srun", f"--cpus-per-task={cpus}", "--export=ALL", "--input=all", *carry_on_without_a_task]
    command += [
        sys.executable,
        "-m",
        "ecb_dask.cluster.task",
        scheduler["scheduler_file"],
        json.dumps(worker),
    ]
    environment = os.environ | job_environment(scheduler["dashboard"])
    process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
    try:
        yield process
    finally:
        try:
            process.communicate(timeout=SECONDS_TO_END)  # the tasks end when their input does
        except subprocess.TimeoutExpired:
            process.terminate()
            process.wait()

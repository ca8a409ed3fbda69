"""What `srun` runs as each task of an allocation: a worker, sized to the task's share of its node."""

import json
import logging
import multiprocessing
import os
import shutil
import socket
import sys
import tempfile
import threading
from typing import Any

from ecb_dask.cluster.network import ANY_LOOPBACK_PORT


def main(scheduler_file: str, given: dict[str, Any]) -> None:
    """Run one worker, with the `given` options, until the driver ends."""
    if os.environ["SLURM_PROCID"] == "0":
        return  # its cores and memory are left to the driver, on the same node

    from dask_jobqueue.slurm import SLURMRunner

    # The task ends abruptly. The resource tracker tidies up after it, and need not say so.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    scratch = given.pop("local_directory", os.environ.get("SLURM_TMPDIR") or tempfile.gettempdir())
    os.makedirs(scratch := os.path.expandvars(scratch), exist_ok=True)
    spill = tempfile.mkdtemp(prefix="ecb-", dir=scratch)
    threading.Thread(target=_end_with_driver, args=[spill], daemon=True).start()
    cpus = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    options = {
        "nthreads": cpus,
        "memory_limit": _memory_share(cpus),
        "local_directory": spill,
        "host": None if given["interface"] else socket.gethostname(),
        "dashboard_address": ANY_LOOPBACK_PORT,
        "silence_logs": logging.ERROR,
    }
    SLURMRunner(
        scheduler=False,
        client=False,
        scheduler_file=scheduler_file,
        worker_class="distributed.Nanny",
        worker_options=options | given,
    )


def _end_with_driver(spill: str) -> None:
    """End this task when standard input closes.

    That is a pipe from the driver, which is then done or dead.
    """
    while os.read(0, 1):
        pass
    logging.disable()  # the nanny would report the worker's end as a fault
    for worker in multiprocessing.active_children():
        worker.kill()
    shutil.rmtree(spill, ignore_errors=True)
    os._exit(0)


def _memory_share(cpus: int) -> int | str:
    """Return this task's share of its node's memory in bytes, or "auto" if Slurm does not say."""
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) / int(os.environ["SLURM_CPUS_ON_NODE"])
    mebibytes = int(os.environ.get("SLURM_MEM_PER_CPU", per_node)) * cpus
    return mebibytes * 2**20 or "auto"


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))

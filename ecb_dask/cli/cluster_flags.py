"""The flags that choose a cluster, for every subcommand that may need one."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from ecb_dask.cluster.signals import Stopped
from ecb_dask.errors import InputError

if TYPE_CHECKING:
    from ecb_dask.blocks import Executor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("cluster", "By default, one local worker a core.")
    group.add_argument(
        "--workers", type=int, metavar="N", help="local workers; 0 works in this process, on threads"
    )
    group.add_argument("--memory-per-worker", metavar="SIZE", help="a local worker's limit, such as 4GB")
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="join a running cluster, by address or scheduler file"
    )
    group.add_argument("--cluster", metavar="FILE", help="start the cluster that this YAML file describes")
    group.add_argument(
        "--worker-wait", type=float, metavar="SECONDS", help="the longest wait for a worker (600)"
    )


def head_start(args: argparse.Namespace) -> AbstractContextManager[None]:
    """Entered before the slow imports, it lets local workers do theirs at the same time."""
    if args.workers == 0 or args.scheduler or args.cluster:
        return nullcontext()
    from ecb_dask.cluster.prefork import preforked_workers

    return preforked_workers()


@contextmanager
def executor(
    args: argparse.Namespace, read: Sequence[str] = (), write: str | None = None
) -> Iterator["Executor"]:
    """Runs tasks where the flags say, once every worker is known to see `read` and to write in `write`."""
    from ecb_dask.blocks import Executor

    if args.workers == 0:
        if args.memory_per_worker or args.scheduler or args.cluster:
            raise InputError("--workers 0 uses no cluster; drop it, or drop the other cluster flags")
        yield Executor()
        return

    from distributed import KilledWorker
    from distributed.scheduler import NoWorkerError

    from ecb_dask.cluster.checks import check_workers
    from ecb_dask.cluster.connection import WORKER_WAIT, connect, no_worker

    wait = WORKER_WAIT if args.worker_wait is None else args.worker_wait
    with connect(args.workers, args.memory_per_worker, args.scheduler, args.cluster, wait) as client:
        check_workers(client, read, write)
        try:
            yield Executor(client)
        except NoWorkerError as error:
            raise no_worker(wait) from error
        except KilledWorker as error:
            raise Stopped(
                "one task ended several workers, most likely for want of memory; raise --memory-per-worker"
            ) from error

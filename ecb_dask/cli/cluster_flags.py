"""The flags that choose a cluster, for every subcommand that may need one."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from ecb_dask.cluster.signals import Stopped
from ecb_dask.errors import InputError

if TYPE_CHECKING:
    from ecb_dask.blocks import Executor, Rows

# Up to here, workers take longer to start and to feed than they save.
SMALL_ROWS, SMALL_VALUES = 2**16, 2**24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "cluster", "By default, one local worker a core, or none for small data."
    )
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
    group.add_argument(
        "--dashboard",
        action="store_true",
        help="serve Dask's dashboard, which every user of this machine can read",
    )


def head_start(args: argparse.Namespace) -> AbstractContextManager[None]:
    """Return a context in which local workers do their slow imports while this process does its own."""
    return _preforked() if args.workers or args.memory_per_worker else nullcontext()


@contextmanager
def executor(
    args: argparse.Namespace, read: Sequence[str] = (), write: str | None = None, rows: "Rows | None" = None
) -> Iterator["Executor"]:
    """Yield an executor on the cluster that the flags choose.

    Every worker is first checked to see the paths `read`, and to be able to write in `write`. If no flag
    chooses, and the `rows` are few, tasks run on this process's threads.
    """
    from ecb_dask.blocks import Executor

    if args.workers == 0:
        if args.memory_per_worker or args.scheduler or args.cluster or args.dashboard:
            raise InputError("--workers 0 uses no cluster; drop it, or drop the other cluster flags")
        yield Executor()
        return
    unasked = not (args.workers or args.memory_per_worker or args.scheduler or args.cluster)
    if unasked and not args.dashboard and rows is not None and _is_small(rows):
        yield Executor()
        return

    from distributed import KilledWorker
    from distributed.scheduler import NoWorkerError

    from ecb_dask.cluster.checks import CheckingExecutor
    from ecb_dask.cluster.connection import WORKER_WAIT, connect, no_worker

    wait = WORKER_WAIT if args.worker_wait is None else args.worker_wait
    with (
        _preforked() if unasked else nullcontext(),
        connect(
            args.workers, args.memory_per_worker, args.scheduler, args.cluster, wait, args.dashboard
        ) as client,
    ):
        checking = CheckingExecutor(client, read=read, write=write)
        checking.check_new_hosts()
        try:
            yield checking
        except NoWorkerError as error:
            raise no_worker(wait) from error
        except KilledWorker as error:
            raise Stopped(
                "one task ended several workers, most likely for want of memory; raise --memory-per-worker"
            ) from error


def _is_small(rows: "Rows") -> bool:
    from ecb_dask.blocks.rows import SPARSE_ROW_VALUES

    width = min(rows.n_features, SPARSE_ROW_VALUES) if rows.sparse else rows.n_features
    return rows.n_rows <= SMALL_ROWS and rows.n_rows * width <= SMALL_VALUES


def _preforked() -> AbstractContextManager[None]:
    from ecb_dask.cluster.prefork import preforked_workers

    return preforked_workers()

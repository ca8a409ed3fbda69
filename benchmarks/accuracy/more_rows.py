"""The error and the time of `ecb fit`, on 2 workers, as warped copies are added to an image set.

    python -m benchmarks more-rows --data FOLDER [--name mnist] [--copies 1 4 16] [--splits 5]
    python -m benchmarks more-rows --data FOLDER --copies 16 --set pool_size=100000
    python -m benchmarks more-rows --data FOLDER --copies 64 --splits 1 --set pool_size=None --memory 1GB
    python -m benchmarks more-rows --data FOLDER --unseen

The original rows are scored. The first split is fitted from nothing, and gives the time and the memory; the
others reuse what it stored. `--unseen` keeps a fifth of the originals, with their copies, out of the fit.
"""

import shutil
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

import ecb_dask
from benchmarks.common.datasets import Data, load
from benchmarks.common.measure import GB, table
from benchmarks.common.stores import add_work_folder, advised_memory, fit_store, write_labels
from benchmarks.common.warps import warped_store


def line(data: Data, copies: int, args: Namespace) -> list:
    splits, n = data.splits[100][: args.splits], len(data.y)
    store = args.work / f"{args.name}-{copies}{'-unseen' * args.unseen}"
    unseen = np.setdiff1d(np.arange(0, n, 5), data.splits[100]) if args.unseen else np.empty(0, int)
    kept = np.setdiff1d(np.arange(n), unseen)
    warped_store(store, replace(data, X=data.X[kept], y=data.y[kept]), copies)

    runs, on_unseen = [], []
    advised = advised_memory(write_labels(store, np.searchsorted(kept, splits[0])), args.set)
    memory = advised if args.memory == "advised" else args.memory
    for labelled in splits:
        write_labels(store, np.searchsorted(kept, labelled))
        runs.append(fit_store(store, settings=args.set, memory=memory, reuse=bool(runs), keep=True))
        if args.unseen:
            predicted = ecb_dask.load(store / "run" / "model.zarr").predict((data.X[unseen] * 255).round())
            on_unseen.append(100 * np.mean(predicted != data.y[unseen]))
    shutil.rmtree(store / "run")

    first, errors = runs[0], [100 * run.error for run in runs]
    print("stages:", *(f"{name} {seconds:.1f}" for name, seconds in first.stages.items()), file=sys.stderr)
    print("each split:", *(f"{run.error:.2%} ({run.n_linked:,})" for run in runs), file=sys.stderr)
    return [
        f"{args.name} × {copies}",
        first.rows,
        max(run.n_linked for run in runs),
        np.mean(errors),
        np.mean(on_unseen) if on_unseen else "",
        first.seconds,
        first.core_seconds,
        np.mean([run.seconds for run in runs[1:]]) if runs[1:] else "",
        first.worker_peak / GB,
        advised,
        sum(run.restarts for run in runs),
    ]


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--name", default="mnist")
    flags.add_argument("--copies", type=int, nargs="+", default=[1, 4, 16])
    flags.add_argument("--splits", type=int, default=5)
    flags.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    flags.add_argument("--memory", default="2GB", help='of a worker; "advised" takes that of --dry-run')
    flags.add_argument("--unseen", action="store_true")


def run(args: Namespace) -> None:
    data = load(args.data, args.name)
    header = ["data", "rows", "linked", "error %", "unseen rows' error %", "seconds", "core-seconds"]
    table(
        [*header, "with new labels, s", "worker's peak GB", "advised", "restarts"],
        (line(data, n, args) for n in args.copies),
    )

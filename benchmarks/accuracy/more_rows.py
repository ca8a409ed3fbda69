"""The error, its estimate and the time of `ecb fit` as unlabelled rows are added.

    python -m benchmarks more-rows --data FOLDER [--name mnist] [--copies 1 4 16] [--splits 5] [--unseen]
    python -m benchmarks more-rows --data FOLDER --name secstr --copies 1 15

An image set grows by turned and shifted copies of its images, and SecStr by its own unlabelled rows. Only the
original rows are scored, though the estimate is of all. The first split of 100 labels is fitted from nothing,
and gives the time and the memory; the others reuse what it stored. `--unseen` keeps a fifth of the
originals, with their copies, out of the fit, and gives the error of `predict` on them.
"""

import shutil
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

import ecb_dask
from benchmarks.common.datasets import Data, add_data_folder, load, widen_residues
from benchmarks.common.measure import table
from benchmarks.common.runs import Measured, add_fit_flags
from benchmarks.common.stores import add_work_folder, fit_store, write_labels, write_store
from benchmarks.common.warps import warped_store


def secstr_store(store: Path, folder: Path, kept: np.ndarray, copies: int) -> None:
    with np.load(folder / "secstr.npz") as file:
        symbols = np.vstack([file["symbols"][kept], file["extra_symbols"][: (copies - 1) * len(kept)]])
        truth = np.r_[file["y"][kept], np.full(len(symbols) - len(kept), -1)]
    shape = len(symbols), widen_residues(symbols[:1]).shape[1]
    write_store(store, shape, lambda start, stop: (widen_residues(symbols[start:stop]), truth[start:stop]))


def line(data: Data, copies: int, args: Namespace) -> list:
    store, n = args.work / f"{args.name}-{copies}{'-unseen' * args.unseen}", len(data.y)
    unseen = np.setdiff1d(np.arange(0, n, 5), data.splits[100]) if args.unseen else np.empty(0, int)
    kept = np.setdiff1d(np.arange(n), unseen)
    if args.name == "secstr":
        secstr_store(store, args.data, kept, copies)
        new_rows = data.X[unseen]
    else:
        warped_store(store, replace(data, X=data.X[kept], y=data.y[kept]), copies)
        new_rows = (data.X[unseen] * 255).round()

    runs, figures = [], []
    for labelled in data.splits[100][: args.splits]:
        measured, error = fit_store(write_labels(store, np.searchsorted(kept, labelled)), args, bool(runs))
        estimate, (low, high) = measured.summary["estimated_error"], measured.summary["error_interval"]
        runs.append(measured)
        figures.append([error, 100 * estimate, 100 * (low <= error / 100 <= high)])
        if args.unseen:
            predicted = ecb_dask.load(store / "run/model.zarr").predict(new_rows)
            figures[-1].append(100 * np.mean(predicted != data.y[unseen]))
        print(f"{error:.2f}% wrong, estimated {estimate:.2%} ({low:.2%} to {high:.2%})", file=sys.stderr)
        print(*(f"{name} {seconds:.1f} s" for name, seconds in measured.stages.items()), file=sys.stderr)
    shutil.rmtree(store / "run")

    sizes = runs[0].summary["inputs"]["n_rows"], max(own.summary["n_linked"] for own in runs)
    refit = np.mean([own.seconds for own in runs[1:]]) if runs[1:] else ""
    return [f"{args.name} × {copies}", *sizes, *np.mean(figures, axis=0), *runs[0].cost, refit]


def add_flags(flags: ArgumentParser) -> None:
    add_data_folder(flags)
    add_work_folder(flags)
    add_fit_flags(flags, memory="2GB")
    flags.add_argument("--name", choices=["mnist", "fashion", "secstr"], default="mnist")
    flags.add_argument("--copies", type=int, nargs="+", default=[1, 4, 16], help="times the original rows")
    flags.add_argument("--splits", type=int, default=5)
    flags.add_argument("--unseen", action="store_true", help="also score rows that the fit did not see")


def run(args: Namespace) -> None:
    data = load(args.data, args.name)
    errors = ["error %", "estimate %", "in interval %", *["unseen rows %"] * args.unseen]
    header = ["data", "rows", "linked", *errors, *Measured.HEADER, "with new labels, s"]
    table(header, (line(data, copies, args) for copies in args.copies))

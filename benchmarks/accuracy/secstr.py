"""SecStr's 83,679 rows, and then with its 1,189,472 unlabelled ones, from zarr on 2 workers of 1 GB.

    python -m benchmarks secstr --data FOLDER [--labels 100] [--seeds 10]

`ecb fit` gets the first split. One split's error moves by points with the seed, so the errors are then
compared over every split and many seeds, in memory, which gives the same models.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import zarr
from scipy.stats import sem

from benchmarks.common.datasets import RESIDUES, hide, widen_residues
from benchmarks.common.measure import GB, error, table
from benchmarks.common.refits import Refits
from benchmarks.common.stores import add_work_folder, fit_store, write_labels, write_store


def errors_by_seed(store: Path, known: np.ndarray, splits: np.ndarray, n_seeds: int) -> np.ndarray:
    """In %, on the rows whose class is known; the mean over the splits."""
    X = zarr.open_array(store / "X.zarr", mode="r")[:]

    def of_seed(seed: int) -> float:
        refits, errors = Refits(X), []
        for labelled in splits:
            model = refits.fit(hide(np.resize(known, len(X)), labelled), random_state=seed)
            errors.append(error(model.predict(X[: len(known)]), known, labelled))
        return 100 * np.mean(errors)

    return np.array([of_seed(seed) for seed in range(n_seeds)])


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--labels", type=int, default=100, choices=[100, 1000, 10_000])
    flags.add_argument("--seeds", type=int, default=10)
    flags.add_argument("--extra", type=int, help="take only so many of the unlabelled rows")


def run(args: Namespace) -> None:
    with np.load(args.data / "secstr.npz") as file:
        known, splits = file["y"], file[f"labelled_{args.labels}"]
        symbols = np.vstack([file["symbols"], file["extra_symbols"][: args.extra]])
    truth, compared = np.r_[known, np.full(len(symbols) - len(known), -1)], []

    def make(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        return widen_residues(symbols[start:stop]), truth[start:stop]

    def lines():
        for n_rows in (len(known), len(symbols)):
            store = write_store(args.work / f"secstr-{n_rows}", (n_rows, RESIDUES * symbols.shape[1]), make)
            run = fit_store(write_labels(store, splits[0]))
            compared.append(errors := errors_by_seed(store, known, splits, args.seeds))
            cost = run.seconds, run.peak / GB, run.restarts
            yield n_rows, *cost, *(f"{e:.2f}" for e in (100 * run.error, errors[0], errors.mean()))

    errors = ["error %, first split", "all splits", f"and {args.seeds} seeds"]
    table(["rows", "seconds", "peak GB", "restarts", *errors], lines())
    gaps = compared[1] - compared[0]
    print(
        f"\nThe extra rows change the error by {gaps.mean():+.2f}, with a standard error of {sem(gaps):.2f}: "
        f"from {gaps.min():+.2f} to {gaps.max():+.2f}, by seed."
    )

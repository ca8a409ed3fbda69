"""How far the error moves when one number of `ecb_dask.algorithms.tuning` is halved or doubled.

python -m benchmarks sensitivity --data FOLDER [--suites book100 graph] [--splits 2] [--numbers axes trees]
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.accuracy.errors import SUITES, cases
from benchmarks.common.datasets import hide
from benchmarks.common.measure import error, table
from benchmarks.common.refits import Refits
from ecb_dask.algorithms.tuning import TUNING


def mean_error(args: Namespace, suite: str) -> float:
    errors = []
    for _, data, splits in cases(args, suite):
        refits = Refits(data.X)
        for labelled in splits:
            model = refits.fit(hide(data.y, labelled), random_state=0)
            errors.append(error(model.predict(data.X), data.y, labelled))
    return 100 * float(np.mean(errors))


def lines(args: Namespace) -> Iterator[list[str]]:
    before = np.array([mean_error(args, suite) for suite in args.suites])
    for name in args.numbers:
        value = getattr(TUNING, name)
        for factor in (0.5, 2):
            changed = np.multiply(value, factor).tolist()
            # The record is frozen, and every module holds this one.
            vars(TUNING)[name] = round(changed) if TUNING.__annotations__[name] is int else changed
            after = np.array([mean_error(args, suite) for suite in args.suites])
            yield [f"{name} × {factor}", *(f"{change:+.2f}" for change in after - before)]
        vars(TUNING)[name] = value


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    flags.add_argument("--splits", type=int, help="only the first so many")
    flags.add_argument("--numbers", nargs="+", choices=asdict(TUNING), default=list(asdict(TUNING)))


def run(args: Namespace) -> None:
    table(["change in error, points", *args.suites], lines(args))

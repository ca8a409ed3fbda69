"""How the error changes when each tuning number is halved or doubled.

    python -m benchmarks sensitivity --data FOLDER [--suites book100 graph] [--numbers axes trees]

The numbers are those of ecb_dask/algorithms/tuning.py. A cell has the mean change in points, and in brackets
the worst of one fit. Those for images need `--fields FOLDER --suites land`, and those for a large pool are
tried by none of the suites.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from unittest.mock import patch

import numpy as np

from benchmarks.common.measure import table
from benchmarks.common.trials import Trial, add_trial_flags, change, trials
from ecb_dask.algorithms.tuning import TUNING


def errors(suite: list[Trial]) -> np.ndarray:
    found = np.array([trial.fit()[0] for trial in suite])
    for trial in suite:
        trial.refits.kept.clear()  # Other numbers make another structure.
    return found


def scaled(name: str, factor: float) -> object:
    value = np.multiply(getattr(TUNING, name), factor).tolist()
    if isinstance(value, list):
        return tuple(value)
    return round(value) if TUNING.__annotations__[name] is int else value


def lines(args: Namespace) -> Iterator[list[str]]:
    suites = [trials(args, suite) for suite in args.suites]
    before = [errors(suite) for suite in suites]
    yield ["none: the error, %", *(f"{own.mean():.2f}" for own in before)]
    for name in args.numbers:
        for factor in (0.5, 2):
            # The record is frozen, and every module holds this one.
            with patch.dict(vars(TUNING), {name: scaled(name, factor)}):
                after = [errors(suite) for suite in suites]
            yield [f"{name} × {factor}", *map(change, before, after)]


def add_flags(flags: ArgumentParser) -> None:
    add_trial_flags(flags)
    names = list(asdict(TUNING))
    flags.add_argument("--numbers", nargs="+", choices=names, default=names, metavar="NAME")


def run(args: Namespace) -> None:
    table(["number changed", *args.suites], lines(args))

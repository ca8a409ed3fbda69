"""Errors on the papers' data sets, and how true the estimates and probabilities are.

    python -m benchmarks errors --data FOLDER [--suites book100 graph] [--splits N] [--structure lsc]
    python -m benchmarks errors --data FOLDER --suites large100 large1000 --splits 3 --unseen

The best peer is picked with hindsight for each set, from what `record-peers` left in the folder. ECE is the
mean gap between confidence and accuracy, over 15 bins of equal width. `--unseen` keeps a fifth of the
unlabelled rows out of each fit, and compares the error of `predict` on those with that on the fitted rows.
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common.datasets import Case, add_suite_flags, cases, hide
from benchmarks.common.measure import table
from benchmarks.common.refits import Refits
from ecb_dask import ECBClassifier


def best_peer(folder: Path, case: Case) -> float:
    path = folder / "peers.json"
    recorded = json.loads(path.read_text()).get(case.name, {}) if path.exists() else {}
    return min((np.mean(errors[: len(case.splits)]) for errors in recorded.values()), default=np.nan)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum(confidence * 15, 14).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def on_fitted_rows(case: Case, structure: str) -> Iterator[list[float]]:
    refits = Refits(case.data.X)
    for labelled in case.splits:
        y = hide(case.data.y, labelled)
        model = refits.fit(y, structure=structure)
        right = (model.transduction_ == case.data.y)[y < 0]
        wrong, (low, high) = 1 - right.mean(), model.error_interval_
        ece = calibration_error(model.label_distributions_[y < 0].max(axis=1), right)
        shares = np.array([wrong, model.estimated_error_, low <= wrong <= high, ece])
        yield [*100 * shares, model.n_estimators_]


def on_unseen_rows(case: Case, structure: str) -> Iterator[list[float]]:
    data, rng = case.data, np.random.default_rng(0)
    for labelled in case.splits:
        y = hide(data.y, labelled)
        out = (rng.random(len(y)) < 0.2) & (y < 0)
        model = ECBClassifier(structure=structure, random_state=0).fit(data.X[~out], y[~out])
        fitted, new = model.transduction_ != data.y[~out], model.predict(data.X[out]) != data.y[out]
        yield [100 * fitted[y[~out] < 0].mean(), 100 * new.mean()]


def lines(args: Namespace, suite: str) -> Iterator[list]:
    found, measure = [], on_unseen_rows if args.unseen else on_fitted_rows
    for case in cases(args, suite):
        found.append([best_peer(args.data, case), *np.mean(list(measure(case, args.structure)), axis=0)])
        yield [case.name, *(f"{value:.2f}" for value in found[-1])]
    excess = max(line[1] - line[0] for line in found)
    yield [f"**mean** (worst excess {excess:+.2f})", *(f"{value:.2f}" for value in np.mean(found, axis=0))]


def add_flags(flags: ArgumentParser) -> None:
    add_suite_flags(flags)
    flags.add_argument("--structure", choices=["auto", "lsc"], default="auto")
    flags.add_argument("--unseen", action="store_true", help="score rows that the fit did not see")


def run(args: Namespace) -> None:
    columns = ["unseen rows %"] if args.unseen else ["estimate %", "in interval %", "ECE %", "learners"]
    for suite in args.suites:
        table([suite, "best peer %", "error %", *columns], lines(args, suite))

"""Errors on the unlabelled rows with one setting, and how honest the estimates and probabilities are.

python -m benchmarks errors errors --data FOLDER [--structure lsc] [--suites book100 graph] [--splits N]
python -m benchmarks errors unseen --data FOLDER --suites large100 large1000 --splits 3
python -m benchmarks errors ablation --data FOLDER --splits 3
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.common.datasets import Data, hide, load
from benchmarks.common.measure import error, table
from benchmarks.common.refits import Refits
from ecb_dask import ECBClassifier
from ecb_dask.algorithms.evidence import initial
from ecb_dask.blocks import single_thread

BOOK = ("g241c", "g241d", "digit1", "usps", "coil", "bci", "text")
LARGE = ("shuttle", "covertype", "mnist", "fashion", "secstr")
SUITES = {  # the sets, and the number of labels unless a set has only one
    "book100": (BOOK, 100),
    "book10": (BOOK, 10),
    "graph": (("coil20", "g50c", "g10n", "text1", "uspst"), None),
    "uci": (("uci_*",), None),
    "large100": (LARGE, 100),
    "large1000": (LARGE, 1000),
}
VIEWS = (
    "linear",
    "kernel",
    "forest",
    "ranks",
    "smoothed",
    "self-training",
    "gaussian",
    "mixture",
    "local",
    "cluster",
    "manifold",
    "path",
)


def cases(args: Namespace, suite: str) -> Iterator[tuple[str, Data, np.ndarray]]:
    patterns, n_labels = SUITES[suite]
    for pattern in patterns:
        for path in sorted(args.data.glob(f"{pattern}.npz")):
            data = load(args.data, path.stem)
            splits = data.splits[n_labels or min(data.splits)]
            yield f"{path.stem}/{splits.shape[1]}", data, splits[: args.splits]


def best_peer(folder: Path, case: str, n_splits: int) -> float:
    """With hindsight, from each split's recorded error, if the folder has them."""
    path = folder / "peers.json"
    recorded = json.loads(path.read_text()).get(case, {}) if path.exists() else {}
    return min((np.mean(errors[:n_splits]) for errors in recorded.values()), default=np.nan)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """ECE over 15 bins of equal width."""
    bins = np.minimum(confidence * 15, 14).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def errors(args: Namespace, data: Data, splits: np.ndarray) -> Iterator[list[float]]:
    refits = Refits(data.X)
    for labelled in splits:
        y = hide(data.y, labelled)
        model = refits.fit(y, structure=args.structure, random_state=0)
        proba = model.label_distributions_[y < 0]
        right = model.classes_[proba.argmax(axis=1)] == data.y[y < 0]
        wrong = 1 - right.mean()
        covered = model.error_interval_[0] <= wrong <= model.error_interval_[1]
        shares = (
            wrong,
            model.estimated_error_,
            covered,
            calibration_error(proba.max(axis=1), right),
        )
        yield [*(100 * np.array(shares)), model.n_estimators_]


def unseen(args: Namespace, data: Data, splits: np.ndarray) -> Iterator[list[float]]:
    """A fifth of the unlabelled rows, drawn anew for each split, is kept out of the fit."""
    rng = np.random.default_rng(0)
    for labelled in splits:
        y = hide(data.y, labelled)
        out = (rng.random(len(y)) < 0.2) & (y < 0)
        model = ECBClassifier(structure=args.structure, random_state=0).fit(data.X[~out], y[~out])
        fitted, new = model.transduction_ != data.y[~out], model.predict(data.X[out]) != data.y[out]
        yield [100 * fitted[y[~out] < 0].mean(), 100 * new.mean()]


def ablation(args: Namespace, data: Data, splits: np.ndarray) -> Iterator[list[float]]:
    """The error with each view left out in turn. One that had no weight changes nothing."""
    refits, weigh = Refits(data.X), initial.from_views

    def without(name: str | None, labelled: np.ndarray) -> tuple[float, dict[str, float]]:
        def from_others(views, fits, given):
            kept = [pair for pair in zip(views, fits, strict=True) if pair[0].name != name]
            return weigh(*zip(*kept, strict=True), given)

        with patch.object(initial, "from_views", from_others):
            model = refits.fit(hide(data.y, labelled), n_estimators=0, random_state=0)
        return 100 * error(model.transduction_, data.y, labelled), model.view_weights_

    for labelled in splits:
        whole, weights = without(None, labelled)
        yield [whole, *(without(name, labelled)[0] if weights.get(name) else whole for name in VIEWS)]


STUDIES = {
    "errors": (errors, ["error %", "estimate %", "in interval %", "ECE %", "learners"]),
    "unseen": (unseen, ["fitted rows %", "unseen rows %"]),
    "ablation": (ablation, ["all views %", *(f"no {name}" for name in VIEWS)]),
}


def lines(args: Namespace, suite: str) -> Iterator[list]:
    found = []
    for case, data, splits in cases(args, suite):
        with single_thread():
            means = np.mean(list(STUDIES[args.study][0](args, data, splits)), axis=0)
        found.append([best_peer(args.data, case, len(splits)), *means])
        yield [case, *(f"{value:.2f}" for value in found[-1])]
    excess = max(line[1] - line[0] for line in found)
    yield [f"**mean** (worst excess {excess:+.2f})", *(f"{value:.2f}" for value in np.mean(found, axis=0))]


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("study", choices=STUDIES)
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    flags.add_argument("--structure", choices=["auto", "lsc"], default="auto")
    flags.add_argument("--splits", type=int, help="only the first so many")


def run(args: Namespace) -> None:
    if args.study == "ablation" and args.structure != "auto":
        raise SystemExit("only the structure auto has views to leave out")
    for suite in args.suites:
        table([suite, "best peer %", *STUDIES[args.study][1]], lines(args, suite))

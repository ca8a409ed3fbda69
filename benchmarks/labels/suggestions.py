"""Does `suggest` save labels, and does the report find wrong ones?

python -m benchmarks suggestions --data FOLDER
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

import numpy as np

from benchmarks.common.datasets import Data, hide, load
from benchmarks.common.refits import Refits
from ecb_dask import ECBClassifier
from ecb_dask.kernels.arrays import margins
from ecb_dask.review.held_out import suspect_labels

SETS = ("uspst", "coil", "isolet", "shuttle", "mnist", "fashion")
BATCHES = 8


class Bench:
    """One data set with one seed."""

    def __init__(self, data: Data, seed: int) -> None:
        self.X, self.y, self.seed = data.X, data.y, seed
        self.refits, self.rng = Refits(data.X), np.random.default_rng(seed)

    def draw(self, per_class: int) -> np.ndarray:
        members = (np.flatnonzero(self.y == name) for name in np.unique(self.y))
        return np.concatenate([self.rng.permutation(rows)[:per_class] for rows in members])

    def fit(self, labelled: np.ndarray, y: np.ndarray | None = None) -> ECBClassifier:
        return self.refits.fit(hide(self.y if y is None else y, labelled), random_state=self.seed)


# Each picks n of the unlabelled rows `free`, whose probabilities are `proba`.
def at_random(bench: Bench, model: ECBClassifier, free: np.ndarray, proba: np.ndarray, n: int) -> np.ndarray:
    return bench.rng.choice(free, n, replace=False)


def least_margin(
    bench: Bench, model: ECBClassifier, free: np.ndarray, proba: np.ndarray, n: int
) -> np.ndarray:
    return free[np.argsort(margins(proba), kind="stable")[:n]]


def suggested(bench: Bench, model: ECBClassifier, free: np.ndarray, proba: np.ndarray, n: int) -> np.ndarray:
    return model.suggest(bench.X, n)


STRATEGIES = {"random": at_random, "margin": least_margin, "suggest": suggested}


def learning_curve(bench: Bench, labelled: np.ndarray, pick: Callable[..., np.ndarray]) -> list[float]:
    """The error on the unlabelled rows, in %, at the start and after each batch."""
    errors = []
    while True:
        model, free = bench.fit(labelled), np.setdiff1d(np.arange(len(bench.y)), labelled)
        proba = model.predict_proba(bench.X)[free]
        errors.append(100 * np.mean(model.classes_[proba.argmax(axis=1)] != bench.y[free]))
        if len(errors) > BATCHES:
            return errors
        labelled = np.append(labelled, pick(bench, model, free, proba, len(model.classes_)))


def compare_strategies(folder: str, names: list[str], seeds: int) -> None:
    heads = [f"{name}: {when}" for when in ("mean", "final") for name in STRATEGIES]
    print("| data | start |", " | ".join(heads), "| suggest: half | batches to random's final |")
    print("|---" * (len(heads) + 4) + "|")
    every = []
    for name in names:
        data, runs = load(folder, name), []
        for seed in range(seeds):
            bench = Bench(data, seed)
            first = bench.draw(2)
            runs.append([learning_curve(bench, first, pick) for pick in STRATEGIES.values()])
        every.append(np.mean(runs, axis=0))
        print_curves(name, every[-1])
    print_curves("mean", np.mean(every, axis=0))


def print_curves(name: str, curves: np.ndarray) -> None:
    random, _, suggest = curves
    errors = [suggest[0], *curves[:, 1:].mean(axis=1), *curves[:, -1], suggest[BATCHES // 2]]
    needed = min(np.flatnonzero(suggest <= random[-1]), default="never")
    print(f"| {name} |", " | ".join(f"{error:.2f}" for error in errors), f"| {needed} |", flush=True)


def flipped_labels_found(bench: Bench) -> int:
    """Of 10 wrong labels among 200, how many are in the first 15 suspects."""
    labelled, y = bench.draw(20), bench.y.copy()
    flipped = bench.rng.choice(labelled, 10, replace=False)
    y[flipped] = (y[flipped] + bench.rng.integers(1, 10, len(flipped))) % 10
    assessment = bench.fit(labelled, y).model_.assessment
    return int(np.isin(flipped, assessment.judged.rows[suspect_labels(assessment)[:15]]).sum())


def missing_digit_suggested(bench: Bench, digit: int) -> int:
    """With 10 labels for each of the other digits, how many of 20 suggestions are this one."""
    labelled = bench.draw(10)
    model = bench.fit(labelled[bench.y[labelled] != digit])
    return int(np.sum(bench.y[model.suggest(bench.X, 20)] == digit))


def check_mnist(folder: str) -> None:
    bench = Bench(load(folder, "mnist"), seed=0)
    print("\nFlipped labels found, of 10, in 10 draws:", [flipped_labels_found(bench) for _ in range(10)])
    found = [missing_digit_suggested(bench, digit) for digit in range(10)]
    print("Suggestions, of 20, that are the digit with no label, for 0 to 9:", found)


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--data", required=True, metavar="FOLDER")
    flags.add_argument("--sets", nargs="+", default=list(SETS))
    flags.add_argument("--seeds", type=int, default=3)
    flags.add_argument("--only", choices=["curves", "checks"])


def run(args: Namespace) -> None:
    if args.only != "checks":
        compare_strategies(args.data, args.sets, args.seeds)
    if args.only != "curves":
        check_mnist(args.data)

"""How many labels `suggest` saves, and whether wrong labels and missing classes are found.

    python -m benchmarks suggestions --data FOLDER [--sets uspst coil] [--seeds 3] [--only curves]

curves  From 2 random labels a class, each way of choosing adds batches of as many rows as there are classes.
        The table has the final errors, and the batches after which `suggest` is as good as random ends.
checks  On mnist: how many of 10 flipped labels among 200 are the first 15 of `label_issues_`, and how many
        of 20 suggestions are of a digit that has no label.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import numpy as np

from benchmarks.common.datasets import Data, add_data_folder, hide, load
from benchmarks.common.measure import error, table
from benchmarks.common.refits import Refits
from ecb_dask import ECBClassifier

WAYS = ("at random", "by the least margin", "by suggest")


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

    def choose(self, way: str, model: ECBClassifier, labelled: np.ndarray) -> np.ndarray:
        free, n = np.setdiff1d(np.arange(len(self.y)), labelled), len(model.classes_)
        if way == "at random":
            return self.rng.choice(free, n, replace=False)
        if way == "by the least margin":
            second, first = np.sort(model.label_distributions_[free], axis=1)[:, -2:].T
            return free[np.argsort(first - second, kind="stable")[:n]]
        return model.suggest(self.X, n)

    def learning_curve(self, way: str, labelled: np.ndarray, n_batches: int) -> Iterator[float]:
        """Yield the error in %, at the start and after each batch."""
        for batch in range(n_batches + 1):
            model = self.fit(labelled)
            yield 100 * error(model.transduction_, self.y, labelled)
            if batch < n_batches:
                labelled = np.append(labelled, self.choose(way, model, labelled))

    def flipped_labels_found(self) -> int:
        labelled, y, n_classes = self.draw(20), self.y.copy(), self.y.max() + 1
        flipped = self.rng.choice(labelled, 10, replace=False)
        y[flipped] = (y[flipped] + self.rng.integers(1, n_classes, len(flipped))) % n_classes
        return int(np.isin(flipped, self.fit(labelled, y).label_issues_["row"][:15]).sum())

    def missing_class_suggested(self, missing: int) -> int:
        labelled = self.draw(10)
        model = self.fit(labelled[self.y[labelled] != missing])
        return int(np.sum(self.y[model.suggest(self.X, 20)] == missing))


def curves(name: str, args: Namespace) -> list:
    data, runs = load(args.data, name), []
    for seed in range(args.seeds):
        bench = Bench(data, seed)
        first = bench.draw(2)
        runs.append([list(bench.learning_curve(way, first, args.batches)) for way in WAYS])
    random, _, suggest = means = np.mean(runs, axis=0)
    return [name, suggest[0], *means[:, -1], min(np.flatnonzero(suggest <= random[-1]), default="never")]


def checks(args: Namespace) -> Iterator[list]:
    bench = Bench(load(args.data, "mnist"), seed=0)
    flipped = [bench.flipped_labels_found() for _ in range(args.seeds)]
    yield ["flipped labels found, of 10, in each draw", ", ".join(map(str, flipped))]
    suggested = [bench.missing_class_suggested(digit) for digit in np.unique(bench.y)]
    yield ["suggestions of the digit with no label, for each digit", ", ".join(map(str, suggested))]


def add_flags(flags: ArgumentParser) -> None:
    add_data_folder(flags)
    flags.add_argument(
        "--sets", nargs="+", default=["uspst", "coil", "isolet", "shuttle", "mnist", "fashion"]
    )
    flags.add_argument("--seeds", type=int, default=3, help="draws of the labels")
    flags.add_argument("--batches", type=int, default=8)
    flags.add_argument("--only", choices=["curves", "checks"])


def run(args: Namespace) -> None:
    if args.only != "checks":
        header = ["error %", "at the start", *WAYS, "batches to match random"]
        table(header, (curves(name, args) for name in args.sets))
    if args.only != "curves":
        table(["mnist", "count"], checks(args))

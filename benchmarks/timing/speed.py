"""mnist and fashion in memory with 100 labels: the peers' times, and each stage's beside its floor.

    python -m benchmarks speed --data FOLDER [--splits 5] [--skip-slow] [--rows N]

Times and errors are means over the splits; LabelSpreading, which takes minutes, gets only the first.
Imports are left out for all. A stage's floor is its reads of X and its main matrix products, at the rates
that this machine shows on all its cores.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from benchmarks.common.datasets import hide, load
from benchmarks.common.measure import error, table, timed
from benchmarks.common.peers import label_spreading, poisson_fast
from ecb_dask import ECBClassifier
from ecb_dask.algorithms.tuning import TUNING


class Recorded(ECBClassifier):
    """Keeps the record of its stages."""

    def _learn(self, rows, labels, stages):
        self.records_ = stages.records
        return super()._learn(rows, labels, stages)


def floors(model: ECBClassifier, X: np.ndarray) -> dict[str, float]:
    square = np.ones((2048, 2048), np.float32)
    product = timed(np.matmul, square, square, repeats=5).seconds / len(square) ** 3
    read = timed(np.matmul, X, X[0], repeats=5).seconds

    (n, d), (landmarks, axes) = X.shape, model.model_.landmarks.points.shape
    pool, ensemble = model._settings().pool_rows(n), model.model_.ensemble
    centres = 0 if ensemble is None else len(ensemble.centres)
    placing = axes * (d + landmarks)  # one row, among the landmarks
    reads_and_products = {
        "sample": (1, min(n, TUNING.sample_rows) * placing),
        "landmarks": (1, n * placing),
        "clusters": (0, landmarks**3),
        "neighbours": (0, pool * axes * 5 * pool**0.5),  # √n centres, and four cells of √n rows
        "views": (0, 2 * landmarks**3),
        "evidence": (0, len(model.labels_.rows) * (placing + landmarks**2)),
        "rounds": (0, pool * axes * centres),
        "predict": (1, n * (placing + axes * centres)),
    }
    return {stage: reads * read + terms * product for stage, (reads, terms) in reads_and_products.items()}


def compare(X: np.ndarray, truth: np.ndarray, splits: np.ndarray, slow: bool) -> tuple[dict, dict]:
    """Each method's seconds and error, and each stage's seconds and floor."""
    models = []

    def ecb(X, y):
        models.append(Recorded(random_state=0).fit(X, y))
        return models[-1].transduction_

    def score(method, labelled):
        call = timed(method, X, hide(truth, labelled))
        return call.seconds, 100 * error(call.value, truth, labelled)

    plan = {"ECBClassifier": (ecb, splits), "PCA, faiss and Poisson learning": (poisson_fast, splits)}
    plan |= {"LabelSpreading": (label_spreading, splits[:1])} if slow else {}
    results = {name: np.mean([score(run, s) for s in its], axis=0) for name, (run, its) in plan.items()}
    least = floors(models[0], X)
    spent = {name: np.mean([model.records_[name].seconds for model in models]) for name in models[0].records_}
    return results, {name: (seconds, least.get(name, "")) for name, seconds in spent.items()}


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--sets", nargs="+", default=["mnist", "fashion"])
    flags.add_argument("--splits", type=int, default=5)
    flags.add_argument("--skip-slow", action="store_true", help="leave out LabelSpreading")
    flags.add_argument("--rows", type=int, help="keep only about so many")


def run(args: Namespace) -> None:

    warm, y = (
        np.random.default_rng(0).random((3000, 60), np.float32),
        hide(np.arange(3000) % 2, np.arange(20)),
    )
    ECBClassifier(n_estimators=1).fit(warm, y)
    poisson_fast(warm, y)

    methods, stages = [], []
    for name in args.sets:
        data = load(args.data, name)
        X, truth, splits = data.X, data.y, data.splits[100][: args.splits]
        if args.rows:
            kept = np.union1d(np.arange(args.rows), splits)
            X, truth, splits = X[kept], truth[kept], np.searchsorted(kept, splits)
        results, spent = compare(X, truth, splits, not args.skip_slow)
        methods.append(results)
        stages.append(spent)

    total = {method: sum(results[method][0] for results in methods) for method in methods[0]}
    table(
        [
            "method",
            *(f"{name} {unit}" for name in args.sets for unit in ("s", "error %")),
            "together s",
            "× ECB",
        ],
        [
            (
                method,
                *np.ravel([results[method] for results in methods]),
                seconds,
                seconds / total["ECBClassifier"],
            )
            for method, seconds in total.items()
        ],
    )
    table(
        ["stage", *(f"{name} {unit}" for name in args.sets for unit in ("s", "floor"))],
        [(stage, *(value for spent in stages for value in spent[stage])) for stage in stages[0]],
    )

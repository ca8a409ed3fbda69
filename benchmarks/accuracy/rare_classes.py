"""How true `estimated_precision_` is for a class that has 0.5% of the rows.

    python -m benchmarks rare-classes --data FOLDER [--sets cells] [--seeds 3] [--labels equal5 random100]

The folder is that of `fields`, without its scenes. Each draw thins another class to that share. Under random
labels the class gets three more, so that the fit knows of it. A gap is from the estimate to the truth, and is
counted where the estimate is not given as unknown.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import numpy as np

from benchmarks.common.datasets import add_data_folder, hide
from benchmarks.common.field_sets import UserSet, label
from benchmarks.common.measure import table
from ecb_dask import ECBClassifier

SHARE, OWN_LABELS = 0.005, 3


def precisions(data: UserSet, design: str, seed: int) -> tuple[float, float]:
    """The estimated and the true precision of one class, once it has been thinned."""
    rng = np.random.default_rng(seed)
    rare = rng.choice(np.flatnonzero(data.sizes >= SHARE * len(data.truth)))
    own, others = rng.permutation(data.rows_by_class()[rare]), np.flatnonzero(data.truth != rare)
    kept = np.union1d(others, own[: max(round(len(others) * SHARE / (1 - SHARE)), 2 * OWN_LABELS)])
    data = UserSet(data.name, data.X[kept], data.truth[kept])
    rows = label(data, design, seed).rows
    if design.startswith("random"):
        rows = np.union1d(rows, rng.permutation(data.rows_by_class()[rare])[:OWN_LABELS])
    model = ECBClassifier(random_state=0).fit(data.X, hide(data.truth, rows))
    given = np.setdiff1d(np.flatnonzero((model.transduction_ == rare) & (data.truth >= 0)), rows)
    estimate = model.estimated_precision_[np.searchsorted(model.classes_, rare)]
    return estimate, np.mean(data.truth[given] == rare) if len(given) else np.nan


def lines(args: Namespace) -> Iterator[list]:
    paths = [path for start in args.sets for path in sorted(args.data.glob(f"{start}*.npz"))]
    for design in args.labels:
        sets = (data for data in map(UserSet.read, paths) if data.grid is None)
        found = np.array([precisions(data, design, seed) for data in sets for seed in range(args.seeds)])
        known = found[~np.isnan(found).any(axis=1)]
        gaps = np.abs(known[:, 0] - known[:, 1])
        figures = (f"{gaps.mean():.2f}", f"{gaps.max():.2f}") if len(gaps) else ("", "")
        yield [design, len(found), int(np.isnan(found[:, 0]).sum()), *figures]


def add_flags(flags: ArgumentParser) -> None:
    add_data_folder(flags)
    flags.add_argument("--sets", nargs="+", default=[""], help="the starts of their names")
    flags.add_argument("--seeds", type=int, default=3, help="draws of the class and the labels")
    flags.add_argument("--labels", nargs="+", default=["equal5", "random100", "random1000"])


def run(args: Namespace) -> None:
    table(["labels", "fits", "unknown", "mean gap", "worst gap"], lines(args))

"""coil20, whose classes are thin chains, as more and more noisy copies of its rows are added.

python -m benchmarks thin-classes --data FOLDER [--copies 0 1 4] [--splits 10]
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from benchmarks.common.datasets import hide, load
from benchmarks.common.measure import error, table
from ecb_dask import ECBClassifier

NOISE = 0.02  # of the values' range


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--copies", type=int, nargs="+", default=[0, 1, 4])
    flags.add_argument("--splits", type=int)


def run(args: Namespace) -> None:
    data = load(args.data, "coil20")

    def line(copies: int) -> tuple:
        noise = np.random.default_rng(0).normal(0, NOISE * np.ptp(data.X), (copies, *data.X.shape))
        X, truth = np.vstack([data.X, *(data.X + noise)], dtype=np.float32), np.tile(data.y, copies + 1)
        errors, weights = [], []
        for labelled in data.splits[40][: args.splits]:
            model = ECBClassifier(random_state=0).fit(X, hide(truth, labelled))
            errors.append(100 * error(model.transduction_, truth, labelled))
            weights.append(model.view_weights_["path"])
        return copies, len(X), np.mean(errors), max(errors), np.mean(weights)

    table(["copies", "rows", "error %", "worst split", "path view's weight"], map(line, args.copies))

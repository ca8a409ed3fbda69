"""The time of a fit in memory with 100 labels, beside Poisson learning.

    python -m benchmarks speed --data FOLDER [--sets mnist fashion] [--splits 5] [--label-spreading]

Poisson learning runs on faiss's 10 neighbours among 50 principal components, and its time includes both. The
methods take turns on each split, after a small fit that leaves imports out of the times. Times and errors are
means over the splits. A second table has the time of each stage of the fit.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict

import numpy as np

from benchmarks.common import peers
from benchmarks.common.datasets import Data, add_data_folder, hide, load
from benchmarks.common.measure import error, table, timed
from ecb_dask import ECBClassifier

OURS = "ECBClassifier"


class Recorded(ECBClassifier):
    """Keeps the record of its stages."""

    def _learn(self, rows, labels, stages):
        self.records_ = stages.records
        return super()._learn(rows, labels, stages)


def compare(data: Data, args: Namespace) -> tuple[dict, Counter]:
    """Return each method's seconds, core-seconds and error, and the seconds of each stage."""
    splits, stages, figures = data.splits[100][: args.splits], Counter(), defaultdict(list)

    def ours(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        model = Recorded(random_state=0).fit(X, y)
        stages.update({name: record.seconds / len(splits) for name, record in model.records_.items()})
        return model.transduction_

    for number, labelled in enumerate(splits):
        methods = {OURS: ours, "PCA, faiss and Poisson learning": peers.poisson_fast}
        if args.label_spreading and number == 0:
            methods["LabelSpreading"] = peers.label_spreading
        for name, method in methods.items():
            call = timed(method, data.X, hide(data.y, labelled))
            figures[name].append([call.seconds, call.core_seconds, 100 * error(call.value, data.y, labelled)])
    return {name: np.mean(own, axis=0) for name, own in figures.items()}, stages


def add_flags(flags: ArgumentParser) -> None:
    add_data_folder(flags)
    flags.add_argument("--sets", nargs="+", default=["mnist", "fashion"])
    flags.add_argument("--splits", type=int, default=5)
    flags.add_argument("--label-spreading", action="store_true", help="a slow peer, on the first split")


def run(args: Namespace) -> None:
    X, y = np.random.default_rng(0).random((3000, 60), np.float32), hide(np.arange(3000) % 2, np.arange(20))
    ECBClassifier(n_estimators=1).fit(X, y)
    peers.poisson_fast(X, y)
    totals, stages = Counter(), []

    def lines():
        for name in args.sets:
            results, spent = compare(load(args.data, name), args)
            stages.append(spent)
            for method, figures in results.items():
                totals[method] += figures[0]
                yield [name, method, *figures, results[OURS][0] / figures[0]]
        for method, seconds in totals.items():
            yield ["together", method, seconds, "", "", totals[OURS] / seconds]

    table(["set", "method", "seconds", "core-seconds", "error %", "ECB's time ÷ this"], lines())
    names = dict.fromkeys(name for spent in stages for name in spent)
    table(["seconds", *args.sets], ([name, *(spent.get(name, "") for spent in stages)] for name in names))

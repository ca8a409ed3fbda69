"""The thesis's Tables 5.2 and 5.3: error on the unlabelled rows of seven sets, with 10 and 100 labels."""

from functools import partial

import pandas as pd

from ecb_dask.blocks import Executor
from pipelines.studies.fits import ESTIMATORS, Setting, fit_grid, in_words, official_splits, settings
from pipelines.studies.lab import Jobs, Lab
from pipelines.studies.published import published
from pipelines.studies.tables import DEFAULT, comparison

SETS = ("g241c", "g241d", "digit1", "usps", "coil", "bci", "text")
METHODS = tuple(ESTIMATORS)
UNUSED = ()
THIN: list[Setting] = [
    {"multiple": 1, "unlabelled_weight": 1},
    {"multiple": 2, "unlabelled_weight": 1},
    {"multiple": 4, "unlabelled_weight": 1},
    {"multiple": 4, "unlabelled_weight": 0.2},
]
THIN_SPLITS, THIN_FOLDS = 3, 2


def run(lab: Lab, executor: Executor) -> None:
    texts, parts = [], []
    for n_labels in lab.labels or (100, 10):
        tuned, best = _fits(lab, executor, n_labels)
        table = comparison(tuned, published("transductive", n_labels), best)
        texts.append(f"## Error %, {n_labels} labels\n\n{table}")
        records = pd.concat([tuned, best]).drop_duplicates(["data", "method", "setting", "split"])
        parts.append(records.assign(labels=n_labels))
    lab.publish("transductive", pd.concat(parts), "\n".join(texts))


def _fits(lab: Lab, executor: Executor, n_labels: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The grid on the first splits; then, on every split, the setting that was best on those."""
    count, n_folds = (lab.splits, 10) if lab.full else (lab.splits or THIN_SPLITS, THIN_FOLDS)
    first, every = (partial(official_splits, count=own, n_labels=n_labels) for own in (count, None))
    grids = {
        method: settings(method, THIN if method.startswith("ClusterReg") else THIN[:3], lab.full)
        for method in lab.methods or METHODS
    }
    jobs = Jobs()
    for name in lab.sets or SETS:
        for method, grid in grids.items():
            jobs.add(fit_grid, lab, name, method, grid, first, n_folds)
    tuned, jobs = jobs.run(executor), Jobs()
    for (name, method), own in tuned.groupby(["data", "method"], sort=False):
        best = own.groupby("setting").error.mean().idxmin()
        chosen = [setting for setting in grids[method] if in_words(setting) == best]
        jobs.add(fit_grid, lab, name, method, chosen, first if method == DEFAULT else every, 0)
    return tuned, jobs.run(executor)

"""The thesis's Tables 5.4 to 5.6: 10-fold error on UCI tables, with 5, 10 and 20% of the rows labelled."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

from benchmarks.common.datasets import Data, load
from ecb_dask.blocks import Executor
from pipelines.studies.fits import Setting, Split, fit_grid, settings, ten_folds
from pipelines.studies.lab import Jobs, Lab, Record
from pipelines.studies.published import published
from pipelines.studies.tables import ALL_LABELS, DEFAULT, comparison
from pipelines.studies.tuning import BY_LABELS, EACH_SPLIT, HINDSIGHT

SETS = tuple(published("inductive", 10).index)
METHODS = ("ClusterReg-RBF", "CBoost", "ECB", DEFAULT)
UNUSED = ()
THIN: list[Setting] = [{"multiple": 2, "unlabelled_weight": 1}, {"multiple": 4, "unlabelled_weight": 0.2}]
# Half of the thesis's grid. The other half has samples of 200 rows, which is most of a small table anyway.
THIN_ECB = [setting for setting in settings("ECB", THIN, full=True) if setting["sample_size"] == 1500]


def run(lab: Lab, executor: Executor) -> None:
    n_folds, ways = (10, (BY_LABELS, HINDSIGHT, EACH_SPLIT)) if lab.full else (0, (HINDSIGHT, EACH_SPLIT))
    texts, parts = [], []
    for percent in lab.labels or (5, 10, 20):
        jobs, splits = Jobs(), partial(ten_folds, count=lab.splits, percent=percent)
        for name in lab.sets or SETS:
            for method in lab.methods or METHODS:
                grid = settings(method, THIN_ECB if method == "ECB" else THIN, lab.full)
                jobs.add(fit_grid, lab, name, method, grid, splits, n_folds)
            jobs.add(fit_all_labels, lab, name, splits)
        parts.append(jobs.run(executor).assign(labels=percent))
        table = comparison(parts[-1], published("inductive", percent), ways=ways)
        texts.append(f"## Error %, {percent}% labelled\n\n{table}")
    lab.publish("inductive", pd.concat(parts), "\n".join(texts))


def fit_all_labels(lab: Lab, name: str, splits: Callable[[Data], Iterator[Split]]) -> list[Record]:
    """About the least error that a table allows, to hold the published figures against."""
    data, records = load(lab.data, name), []
    for number, fitted, _, tested in splits(data):
        for model in (SVC(), SVC(C=10), RandomForestClassifier(random_state=0)):
            error = 1 - model.fit(data.X[fitted], data.y[fitted]).score(data.X[tested], data.y[tested])
            found = {"setting": repr(model), "split": number, "error": error, "mistakes": 0}
            records.append({"data": name, "method": ALL_LABELS, **found})
    return records

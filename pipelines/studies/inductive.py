"""The thesis's Tables 5.4 to 5.6: 10-fold error on UCI tables, with 5, 10 and 20% of the rows labelled."""

from functools import partial

import pandas as pd

from ecb_dask.blocks import Executor
from pipelines.studies.fits import Setting, fit_grid, settings, ten_folds
from pipelines.studies.lab import Jobs, Lab
from pipelines.studies.published import published
from pipelines.studies.tables import DEFAULT, comparison

SETS = tuple(published("inductive", 10).index)
METHODS = ("ClusterReg-RBF", "CBoost", "ECB", DEFAULT)
UNUSED = ()
THIN: list[Setting] = [{"multiple": 2, "unlabelled_weight": 1}, {"multiple": 4, "unlabelled_weight": 0.2}]
THIN_SPLITS, THIN_FOLDS = 1, 2


def run(lab: Lab, executor: Executor) -> None:
    count, n_folds = (lab.splits, 10) if lab.full else (lab.splits or THIN_SPLITS, THIN_FOLDS)
    texts, parts = [], []
    for percent in lab.labels or (5, 10, 20):
        jobs, splits = Jobs(), partial(ten_folds, count=count, percent=percent)
        for name in lab.sets or SETS:
            for method in lab.methods or METHODS:
                jobs.add(fit_grid, lab, name, method, settings(method, THIN, lab.full), splits, n_folds)
        parts.append(jobs.run(executor).assign(labels=percent))
        table = comparison(parts[-1], published("inductive", percent))
        texts.append(f"## Error %, {percent}% labelled\n\n{table}")
    lab.publish("inductive", pd.concat(parts), "\n".join(texts))

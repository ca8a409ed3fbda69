"""The ways to choose a setting: by the labels alone, as a user must, and with hindsight."""

import numpy as np
import pandas as pd

from ecb_dask.kernels.arrays import Array

BY_LABELS, HINDSIGHT, EACH_SPLIT = "labels", "hindsight", "hindsight in each fold"


def label_folds(rows: Array, y: Array, n_folds: int) -> list[tuple[Array, Array]]:
    """The labelled rows that each fold keeps and holds out. A class's only label is never held out."""
    order = rows[np.argsort(y[rows], kind="stable")]
    order = order[np.bincount(y[rows])[y[order]] > 1]
    held = [order[fold::n_folds] for fold in range(min(n_folds, len(order)))]
    return [(np.setdiff1d(rows, part), part) for part in held]


def tuned(records: pd.DataFrame) -> pd.DataFrame:
    """Error % for each data set (rows), and each method and way of tuning (columns).

    A record has a setting's `error` on one split, and the `mistakes` that it made on held-out labels.
    Settings that tie on those share the choice.
    """
    means = records.groupby(["data", "method", "setting"], sort=False).error.mean()
    hindsight = means.groupby(["data", "method"], sort=False).min()
    fewest = records.groupby(["data", "method", "split"]).mistakes.transform("min")
    chosen = records[records.mistakes == fewest].groupby(["data", "method", "split"], sort=False).error.mean()
    by_labels = chosen.groupby(["data", "method"], sort=False).mean()
    least = records.groupby(["data", "method", "split"], sort=False).error.min()
    ways = {BY_LABELS: by_labels, HINDSIGHT: hindsight, EACH_SPLIT: least.groupby(["data", "method"]).mean()}
    table = pd.DataFrame(ways).unstack("method").swaplevel(axis=1)
    return 100 * table.reindex(records.data.unique())

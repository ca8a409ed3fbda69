"""Fit an estimator over a grid of settings and a data set's splits."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold

from benchmarks.common.datasets import Data, hide, load
from ecb_dask import CBoostClassifier, ClusterRegClassifier, ECBClassifier
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows
from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.labels.classes import as_labels
from ecb_dask.kernels.arrays import Array, Matrix
from pipelines.studies.lab import Lab, Record
from pipelines.studies.tables import DEFAULT
from pipelines.studies.tuning import label_folds

Setting = dict[str, Any]

ESTIMATORS: dict[str, Callable[..., Any]] = {
    "ClusterReg-MLP": partial(ClusterRegClassifier, network="mlp"),
    "ClusterReg-RBF": ClusterRegClassifier,
    "CBoost": CBoostClassifier,
    "ECB": partial(
        ECBClassifier, structure="lsc", n_estimators=20, learning_rate=0.5, sample_size=1500, n_centers=100
    ),
    DEFAULT: ECBClassifier,
}

_COMMON = {"multiple": (1, 2, 3, 4), "unlabelled_weight": (0.2, 0.4, 0.6, 0.8, 1)}
_PARTITIONS = ("kmeans", "gmm", "stsc", "gk")
# The thesis's Tables 3.1, 4.1 and 5.1. K is `multiple` times the number of classes.
FULL_GRIDS: dict[str, dict[str, Sequence[Any]]] = {
    "ClusterReg-MLP": {**_COMMON, "partition": _PARTITIONS},
    "ClusterReg-RBF": {**_COMMON, "partition": _PARTITIONS, "width": (0.2, 0.5)},
    "CBoost": {**_COMMON, "partition": ("kmeans", "stsc")},
    "ECB": {**_COMMON, "sample_size": (200, 1500)},
}


def settings(method: str, thin: Sequence[Setting], full: bool) -> list[Setting]:
    if method == DEFAULT:
        return [{}]
    grid = FULL_GRIDS[method]
    return (
        [dict(zip(grid, values, strict=True)) for values in product(*grid.values())] if full else list(thin)
    )


def in_words(setting: Setting) -> str:
    return " ".join(f"{name}={value}" for name, value in setting.items()) or "default"


class Split(NamedTuple):
    """Row numbers in the data set."""

    number: int
    fitted: Array
    labelled: Array
    tested: Array


def official_splits(data: Data, count: int | None, n_labels: int | None = None) -> Iterator[Split]:
    """Transductive: every row is fitted, and the unlabelled ones are tested."""
    if n_labels is not None and n_labels not in data.splits:
        raise InputError(f"There are no splits with {n_labels} labels; give --labels from {[*data.splits]}.")
    rows = np.arange(len(data.y))
    for number, labelled in enumerate(data.splits[n_labels or max(data.splits)][:count]):
        yield Split(number, rows, np.sort(labelled), np.delete(rows, labelled))


def ten_folds(data: Data, count: int | None, percent: int) -> Iterator[Split]:
    """Inductive: a tenth of the rows is held out, and each class has that share of the rest labelled."""
    folds = list(KFold(10, shuffle=True, random_state=percent).split(data.y))
    for number, (fitted, tested) in enumerate(folds[:count]):
        rng = np.random.default_rng([percent, number])
        classes = [fitted[data.y[fitted] == own] for own in np.unique(data.y[fitted])]
        drawn = [
            rng.choice(rows, max(round(len(rows) * percent / 100), 1), replace=False) for rows in classes
        ]
        yield Split(number, fitted, np.sort(np.concatenate(drawn)), tested)


class Bench:
    """Rows to be fitted many times. It is their fits' checkpoints, so that they share label-free stages."""

    def __init__(self, X: Matrix, y: Array, fitted: Array) -> None:
        self.X, self.y, self.fitted = X, y, fitted
        self._rows = Rows.from_matrix(X[fitted], fingerprint="bench")
        self._kept: dict[str, Any] = {}
        self._thesis = False

    def has(self, key: str) -> bool:
        return key in self._kept

    def load(self, key: str) -> Any:
        return self._kept[key]

    def save(self, key: str, value: Any) -> None:
        if not key.startswith(("evidence", "learners", "rounds")):
            # With the thesis's structure the views bear only on supervised_error_, and take half the time.
            is_cut = key.startswith("views") and self._thesis
            self._kept[key] = replace(value, views=value.views[:1]) if is_cut else value

    def fit(self, method: str, setting: Setting, labelled: Array) -> Any:
        setting = dict(setting)
        if "multiple" in setting:
            setting["n_clusters"] = setting.pop("multiple") * len(np.unique(self.y[labelled]))
        labels = as_labels(hide(self.y, labelled)[self.fitted], len(self.fitted))
        estimator = ESTIMATORS[method](**setting, random_state=0)
        self._thesis = method == "ECB"
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            estimator._fit_rows(self._rows, labels, Stages(Executor(n_jobs=1), self))
        return estimator

    def mistakes(self, estimator: Any, tested: Array) -> int:
        codes = estimator.model_.predict(self.X[tested]).proba.argmax(axis=1)
        return int(np.sum(estimator.classes_[codes] != self.y[tested]))

    def trial(self, method: str, setting: Setting, labelled: Array, tested: Array) -> int:
        return self.mistakes(self.fit(method, setting, labelled), tested)


def fit_grid(
    lab: Lab,
    name: str,
    method: str,
    grid: Sequence[Setting],
    splits: Callable[[Data], Iterator[Split]],
    n_folds: int,
) -> list[Record]:
    """Each setting's error on each split and, if there is a choice, its mistakes on held-out labels."""
    data, bench, records = load(lab.data, name), None, []
    for split in splits(data):
        if bench is None or not np.array_equal(bench.fitted, split.fitted):
            bench = Bench(data.X, data.y, split.fitted)
        folds = label_folds(split.labelled, data.y, n_folds) if len(grid) > 1 else []
        for setting in grid:
            tested, *held_out = (
                lab.remember(
                    name, (method, setting, split.fitted, rows), partial(bench.trial, method, setting, *rows)
                )
                for rows in [(split.labelled, split.tested), *folds]
            )
            found = {"split": split.number, "error": tested / len(split.tested), "mistakes": sum(held_out)}
            records.append({"data": name, "method": method, "setting": in_words(setting), **found})
    return records

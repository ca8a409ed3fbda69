"""Many fits of one data set that share its structure, as `ecb fit`'s refits do. Each equals a fresh fit."""

import numpy as np

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.labels.classes import as_labels


class KeptInMemory(dict):
    has, load, save = dict.__contains__, dict.__getitem__, dict.__setitem__


class Refits:
    def __init__(self, X: np.ndarray) -> None:
        self.rows, self.stages = Rows.from_matrix(X, fingerprint="same"), Stages(Executor(), KeptInMemory())

    def fit(self, y: np.ndarray, **parameters: object) -> ECBClassifier:
        return ECBClassifier(**parameters)._fit(self.rows, as_labels(y, len(y)), self.stages)

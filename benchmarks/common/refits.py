"""Many fits of one data set that share its structure, as `ecb fit`'s refits do. Each equals a fresh fit."""

from contextlib import nullcontext

import numpy as np

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor

NEVER_REUSED = ("evidence", "learners", "rounds")


class KeptInMemory(dict):
    has, load = dict.__contains__, dict.__getitem__

    def save(self, key: str, value: object) -> None:
        if not key.startswith(NEVER_REUSED):
            self[key] = value


class Refits:
    def __init__(self, X: np.ndarray) -> None:
        self.X, self.kept = X, KeptInMemory()

    def fit(self, y: np.ndarray, **parameters: object) -> ECBClassifier:
        model = ECBClassifier(**parameters)
        model._stages = lambda _: nullcontext(Stages(Executor(), self.kept))
        return model.fit(self.X, y)

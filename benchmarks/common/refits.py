"""Many fits of one data set that share its structure, as `ecb fit`'s refits do. Each equals a fresh fit."""

from contextlib import nullcontext

import numpy as np

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor

REUSED = ("sample", "landmarks", "neighbours", "views")  # the stages that need no labels


class KeptInMemory(dict):
    has, load, save = dict.__contains__, dict.__getitem__, dict.__setitem__


class Refits:
    def __init__(self, X: np.ndarray) -> None:
        self.X, self.kept = X, KeptInMemory()

    def fit(self, y: np.ndarray, **parameters: object) -> ECBClassifier:
        """Return the fitted model, and leave the record of its stages in `self.stages`."""
        self.kept = KeptInMemory(item for item in self.kept.items() if item[0].startswith(REUSED))
        model, self.stages = ECBClassifier(**{"random_state": 0, **parameters}), Stages(Executor(), self.kept)
        model._stages = lambda _: nullcontext(self.stages)
        return model.fit(self.X, y)

"""The guesses between two refits: the last refit's, corrected near the labels that it has not seen."""

from dataclasses import dataclass

import numpy as np

from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.distances import nearest
from ecb_dask.labelling.findings import Findings


@dataclass(frozen=True, eq=False)
class Live:
    """It is only ever shown. No export, estimate or suggestion rests on it."""

    findings: Findings | None
    labels: dict[int, str]  # those that it follows
    names: list[str]  # all the classes, as they are called now
    renaming: Array  # (the refit's classes, names), with a 1 where the one has become the other
    fitted: Array  # the points of labels that the refit saw
    pending: Array  # the points of the newer labels
    surprises: Array  # (pending, names): each one's class, less the probabilities that the refit gave its row
    n_pending: int  # labels that were given, changed or erased since the refit

    def revise(self, points: Array, proba: Array | None) -> Array:
        """The probabilities of `names` at `points`, where the refit gave `proba`. NaN means no guess.

        A row that is nearer to a new label than to any fitted one shares in that label's surprise: wholly on
        the label itself, and not at all where a fitted label is as near. So a label that the refit had
        expected changes nothing. Before the first refit, a row takes the class of its nearest label.
        """
        revised = np.zeros((len(points), len(self.names)), np.float32)
        if proba is not None:
            revised = (proba @ self.renaming).astype(np.float32)
        if len(self.pending) and len(known := np.flatnonzero(~np.isnan(points[:, 0]))):
            owners, to_new = nearest(points[known], self.pending, 1)
            to_old = nearest(points[known], self.fitted, 1)[1] if len(self.fitted) else np.inf
            shares = np.maximum(1 - to_new / np.maximum(to_old, np.finfo(np.float32).tiny ** 0.5), 0)
            revised[known] = np.maximum(revised[known] + shares * self.surprises[owners[:, 0]], 0)
        with np.errstate(invalid="ignore"):
            return np.asarray(revised / revised.sum(axis=1, keepdims=True))

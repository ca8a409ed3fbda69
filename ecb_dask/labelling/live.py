"""The guesses between two refits: the last refit's, corrected near the labels that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.distances import nearest
from ecb_dask.labelling.projection import Projection
from ecb_dask.labelling.refit import Refit

MOST_LABELS = 256  # of the fitted labels, and of the newer ones, that rows are measured against


@dataclass(frozen=True, eq=False)
class LiveGuesses:
    """A quick correction of the last refit. It is only shown: no export or estimate rests on it."""

    refit: Refit | None
    labels: dict[int, str]  # those that it follows
    names: list[str]  # all the classes, as they are called now
    renaming: Array  # (the refit's classes, names), with a 1 where the one has become the other
    fitted: Array  # the points of labels that the refit saw
    pending: Array  # the points of the newer labels
    residuals: Array  # (pending, names): each one's class, less the probabilities that the refit gave its row
    n_pending: int  # labels that were given, changed or erased since the refit

    def revise(self, points: Array, proba: Array | None) -> Array:
        """The probabilities of `names` at `points`, where the refit gave `proba`. NaN means no guess.

        A row that is nearer to a new label than to any fitted one shares in that label's residual: wholly on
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
            revised[known] = np.maximum(revised[known] + shares * self.residuals[owners[:, 0]], 0)
        with np.errstate(invalid="ignore"):
            return np.asarray(revised / revised.sum(axis=1, keepdims=True))


def update_guesses(
    refit: Refit | None,
    labels: dict[int, str],
    names: list[str],
    present_name: Callable[[str], str],
    projection: Projection,
    executor: Executor,
) -> LiveGuesses:
    """Bring the guesses of `refit` up to `labels`. `present_name` says what a renamed class is now called."""
    codes = {name: code for code, name in enumerate(names)}
    renamed = {name: present_name(name) for name in refit.names} if refit else {}
    renaming = np.array([[old == name for name in names] for old in renamed.values()], np.float32)
    fitted = {row: renamed[name] for row, name in refit.named_labels.items()} if refit else {}
    newer = [row for row, name in labels.items() if fitted.get(row) != name]
    n_pending = len(newer) + sum(row not in labels for row in fitted)

    # The fitted labels' points are read now, so that the next label need not wait for them.
    kept = [row for row in _thinned(list(fitted)) if labels.get(row) == fitted[row]]
    pending = _thinned(newer)
    older, points = np.split(projection.points([*kept, *pending], executor), [len(kept)])
    residuals = one_hot(np.array([codes[labels[row]] for row in pending], np.int64), len(names))
    if refit and pending:
        residuals = residuals - refit.proba_of(pending, executor) @ renaming
    usable = ~np.isnan(points[:, 0]) & ~np.isnan(residuals).any(axis=1)
    older = older[~np.isnan(older[:, 0])]
    return LiveGuesses(refit, labels, names, renaming, older, points[usable], residuals[usable], n_pending)


def _thinned(rows: list[int]) -> list[int]:
    """Take up to `MOST_LABELS` rows evenly from the list, always with its last."""
    return rows[:: -(len(rows) // MOST_LABELS + 1)]

"""Keeps the guesses in step with the labels, from the last refit and the places of the newer labels."""

import threading
from collections.abc import Callable, Iterable

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.kernels.arrays import Array, Matrix, one_hot
from ecb_dask.labelling.findings import Findings
from ecb_dask.labelling.live import Live
from ecb_dask.models.space import Space
from ecb_dask.review.stratified import Reference

MOST_LABELS = 256  # of the fitted labels, and of the newer ones, that a quick update measures rows against


class Places:
    """Where rows lie, in a space that needs no labels and so is the same throughout a sitting."""

    def __init__(self, features: Callable[[Executor], Rows], executor: Executor) -> None:
        """`features` gives the rows, and may have to embed them first."""
        self._features, self.executor = features, executor
        self.known: dict[int, Array] = {}
        self._reference: Reference | None = None
        self._learning = threading.RLock()

    @property
    def rows(self) -> Rows:
        with self._learning:
            return self._features(self.executor)

    @property
    def reference(self) -> Reference:
        with self._learning:
            self._reference = self._reference or Reference.learn(self.rows, "auto", self.executor, 0)
            return self._reference

    def of(self, rows: Iterable[int]) -> Array:
        """The points of any rows. Those that were not asked for before are read."""
        rows, space = list(rows), self.reference.space
        if new := sorted({row for row in rows if row not in self.known}):
            [block] = self.executor.compute([self.rows.take("places", np.array(new))])
            self.known.update(zip(new, points_in(space, block), strict=True))
        return np.array([self.known[row] for row in rows], np.float32).reshape(len(rows), space.axes.shape[1])


def points_in(space: Space, block: Matrix) -> Array:
    """NaN for a row that holds too little to be judged."""
    features, answered = space.scaling.features(block)
    return np.where(answered[:, None], space.place(space.coordinates(features)), np.nan).astype(np.float32)


def follow(
    findings: Findings | None,
    labels: dict[int, str],
    names: list[str],
    present_name: Callable[[str], str],
    places: Places,
) -> Live:
    """The guesses of `findings`, brought up to `labels`. `present_name` follows renamed classes."""
    codes = {name: code for code, name in enumerate(names)}
    now = {name: present_name(name) for name in findings.names} if findings else {}
    renaming = np.array([[name == own for own in names] for name in now.values()], np.float32)
    fitted = {row: now[name] for row, name in findings.given.items()} if findings else {}
    newer = [row for row, name in labels.items() if fitted.get(row) != name]
    n_pending = len(newer) + sum(row not in labels for row in fitted)

    pending = _thinned(newer)
    # The fitted labels' places are read now, so that the next label need not wait for them.
    older = places.of(row for row in _thinned(list(fitted)) if labels.get(row) == fitted[row])
    points = places.of(pending)
    surprises = one_hot(np.array([codes[labels[row]] for row in pending], np.int64), len(names))
    if findings and pending:
        surprises = surprises - findings.proba_of(pending, places.executor) @ renaming
    usable = ~np.isnan(points[:, 0]) & ~np.isnan(surprises).any(axis=1)
    older = older[~np.isnan(older[:, 0])]
    return Live(findings, labels, names, renaming, older, points[usable], surprises[usable], n_pending)


def _thinned(rows: list[int]) -> list[int]:
    """Evenly through the list, and always with its last."""
    return rows[:: -(len(rows) // MOST_LABELS + 1)]

"""Where rows lie in a few dimensions that need no labels, and so stay the same throughout a session."""

import threading
from collections.abc import Callable, Iterable

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.space import Space
from ecb_dask.review.stratified import Reference


class Projection:
    """Learns the space on first use, and remembers the point of every row that it is asked about."""

    def __init__(self, features: Callable[[Executor], Rows], executor: Executor) -> None:
        """`features` gives the rows, and may have to embed them first."""
        self._features, self._executor = features, executor
        self.known: dict[int, Array] = {}
        self._reference: Reference | None = None
        self._learning = threading.RLock()

    @property
    def rows(self) -> Rows:
        """The features. Texts and pictures are embedded on first use."""
        with self._learning:
            return self._features(self._executor)

    @property
    def reference(self) -> Reference:
        with self._learning:
            self._reference = self._reference or Reference.learn(self.rows, "auto", self._executor, 0)
            return self._reference

    def points(self, rows: Iterable[int], executor: Executor) -> Array:
        """Return the point of each row. Only the rows that were not asked for before are read."""
        rows, space = list(rows), self.reference.space
        if new := sorted({row for row in rows if row not in self.known}):
            [block] = executor.compute([self.rows.take("points", np.array(new))])
            self.known.update(zip(new, points_in(space, block), strict=True))
        return np.array([self.known[row] for row in rows], np.float32).reshape(len(rows), space.axes.shape[1])


def points_in(space: Space, block: Matrix) -> Array:
    """Place raw rows in the space. A row that holds too little to be judged gets NaN."""
    features, answered = space.scaling.features(block)
    return np.where(answered[:, None], space.place(space.coordinates(features)), np.nan).astype(np.float32)

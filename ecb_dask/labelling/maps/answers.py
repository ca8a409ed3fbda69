"""The present answers for the rows in a picture: the finished result's, or else the page's live guesses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.labelling.live import LiveGuesses
from ecb_dask.labelling.maps.background import Background
from ecb_dask.labelling.maps.subsets import Subset, subset_of
from ecb_dask.labelling.projection import points_in
from ecb_dask.labelling.refit import Refit
from ecb_dask.labelling.result import Result
from ecb_dask.labelling.session import Session
from ecb_dask.models.prediction import NO_ANSWER, best_codes
from ecb_dask.models.space import Space
from ecb_dask.report.findings import stored_at

FLOOR = 1e-6  # the probability of a class that a stand-in does not know


@dataclass(frozen=True, eq=False)
class Answers:
    """What a map shows of each of the subset's rows. Doubt and novelty are NaN where they are unknown."""

    subset: Subset
    names: list[str]
    codes: Array  # places in `names`, or NO_ANSWER
    doubt: Array  # 1 less the confidence
    novelty: Array
    labels: dict[int, str]  # those that they follow
    is_finished: bool


class Guesses(NamedTuple):
    """What one refit says of a subset."""

    subset: Subset
    names: list[str]
    proba: Array
    novelty: Array


def points_of(session: Session, subset: Subset) -> Array:
    """Place the subset's rows in the session's projection. A row with no answer gets NaN."""
    rows, space = subset_of(session.projection.rows, subset), session.projection.reference.space
    return np.concatenate(session.executor.compute(rows.map("points", _points, space)))


class AnswerTracker:
    """Keeps one picture's answers up to date. No method waits.

    A refit's answers take a while to work out, and a new label must show sooner. So each label is applied
    to the answers that are at hand, in a job of its own.
    """

    def __init__(self, session: Session, background: Background) -> None:
        self.session = session
        self._stored = background.job("Reading the result", self._read)
        self._points = background.job("Reading the rows", lambda subset: points_of(session, subset))
        self._refitted = background.job("Updating the map", self._predict)
        self._revised = background.job("Updating the map", self._revise)
        self._stand_in: Guesses | None = None
        self._last: Guesses | None = None
        self._shown: Answers | None = None

    def answers(self, fine: Subset, coarse: Subset) -> Answers | None:
        """Return the finished result for the `fine` subset, or else guesses for the `coarse` one.

        Guesses take longer to work out than a result takes to read. Until new answers are ready it returns
        the last ones, which may be of an earlier subset.
        """
        session = self.session
        if (result := session.result) is not None:
            self._shown = self._stored.exact(result, fine) or self._shown
            if self._stored.is_running:
                return self._shown
            self._guess(coarse)  # so that the next label shows at once
        elif (guessed := self._guess(coarse)) is not None:
            self._shown = guessed
        elif not session.labels and session.refit is None:
            self._shown = None
        return self._shown

    def _guess(self, subset: Subset) -> Answers | None:
        if (live := self.session.live) is None or (points := self._points.exact(subset)) is None:
            return None
        if live.refit is None:
            return self._revised.latest(subset, points, live, None)
        if (base := self._refitted.exact(subset, live.refit)) is not None:
            self._stand_in = None
        elif self._last is not None and self._last.subset is subset:
            base = self._stand_in = self._stand_in if _is_of(self._stand_in, subset) else self._last
        elif not _is_of(base := self._refitted.latest(subset, live.refit), subset):
            return None
        return self._revised.latest(subset, points, live, base)

    def _read(self, result: Result, subset: Subset) -> Answers:
        wanted = "label", "confidence", "novelty"
        codes, confidence, novelty = stored_at(result.predictions, wanted, subset.rows, self.session.executor)
        names = list(map(as_text, result.predictions.classes))
        return Answers(subset, names, codes, 1 - confidence, novelty, result.labels, is_finished=True)

    def _predict(self, subset: Subset, refit: Refit) -> Guesses:
        if len(subset.rows) == refit.rows.n_rows:
            parts = predict_blocks(refit.rows, refit.fitted, refit.labels)
        else:
            parts = predict_blocks(subset_of(refit.rows, subset), refit.fitted.model)
        proba, novelty = map(np.concatenate, zip(*self.session.executor.compute(parts), strict=True))
        return Guesses(subset, refit.names, proba, novelty)

    def _revise(
        self, subset: Subset, points: Array, live: LiveGuesses, base: Guesses | None
    ) -> Answers | None:
        if not live.names:
            return None
        unknown = np.full(len(points), np.nan, np.float32)
        if base is None or live.refit is None:  # Only the nearest label is known, and not how sure it is.
            codes, doubt, novelty = best_codes(live.revise(points, None)), unknown, unknown.copy()
        else:
            proba, novelty = live.revise(points, _over(live.refit.names, base)), base.novelty
            codes, doubt = best_codes(proba), 1 - proba.max(axis=1)
            self._last = Guesses(subset, live.names, proba, novelty)
        _keep_labels(codes, doubt, subset.rows, live.labels, live.names)
        return Answers(subset, live.names, codes, doubt, novelty, live.labels, is_finished=False)


def _points(block: Matrix, first_row: int, space: Space) -> Array:
    return points_in(space, block)


def _is_of(guesses: Guesses | None, subset: Subset) -> bool:
    return guesses is not None and guesses.subset is subset


def _over(names: list[str], guesses: Guesses) -> Array:
    """Return the probabilities of these classes, some of which an earlier refit may not have known."""
    if names == guesses.names:
        return guesses.proba
    places = [guesses.names.index(name) if name in guesses.names else -1 for name in names]
    proba = np.column_stack([guesses.proba, 0 * guesses.proba[:, 0]])[:, places] + np.float32(FLOOR)
    return proba / proba.sum(axis=1, keepdims=True)


def _keep_labels(codes: Array, doubt: Array, rows: Array, labels: dict[int, str], names: list[str]) -> None:
    """Give each labelled row its label's class, as the export does, unless the row has no answer."""
    known = {name: code for code, name in enumerate(names)}
    labelled = np.fromiter(labels, np.int64, len(labels))
    wanted = np.fromiter((known.get(name, NO_ANSWER) for name in labels.values()), np.int64, len(labels))
    places = np.searchsorted(rows, labelled).clip(max=len(rows) - 1)
    stands = (rows[places] == labelled) & (wanted != NO_ANSWER) & (codes[places] != NO_ANSWER)
    codes[places[stands]], doubt[places[stands]] = wanted[stands], 0

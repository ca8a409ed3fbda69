"""The present answers for the rows in a picture: the finished result's, or else the page's live guesses."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ecb_dask.blocks import Executor, share, task
from ecb_dask.errors import InputError
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.labelling.findings import Findings
from ecb_dask.labelling.guesses import points_in
from ecb_dask.labelling.live import Live
from ecb_dask.labelling.maps.background import Background
from ecb_dask.labelling.maps.subsets import Subset, subset_of
from ecb_dask.labelling.session import Session
from ecb_dask.models.prediction import NO_ANSWER, best_codes
from ecb_dask.models.space import Space
from ecb_dask.workflow.run import Run

FLOOR = 1e-6  # the probability of a class that a stand-in does not know


@dataclass(frozen=True, eq=False)
class Answers:
    """Each array has a value for each of the subset's rows. Doubt and novelty are NaN where unknown."""

    subset: Subset
    names: list[str]
    codes: Array  # places in `names`, or NO_ANSWER
    doubt: Array  # 1 less the confidence
    novelty: Array
    labels: dict[int, str]  # those that they follow
    is_finished: bool


class Result(NamedTuple):
    """The run's finished result, and the labels that it was fitted on."""

    predictions: Predictions
    labels: dict[int, str]


class Guesses(NamedTuple):
    """What one refit says of a subset."""

    subset: Subset
    names: list[str]
    proba: Array
    novelty: Array


def finished_result(path: str) -> Result | None:
    """None if the folder has no sound result, or if the data has changed since."""
    try:
        run = Run(path)
        run.dataset()
        labels = run.model.labels_
        names = map(as_text, labels.classes[labels.codes].tolist())
        return Result(run.predictions, dict(zip(labels.rows.tolist(), names, strict=True)))
    except InputError:
        return None


def points_of(session: Session, subset: Subset) -> Array:
    """Where the rows lie in the space that the sitting has learnt. NaN on a row with no answer."""
    rows = subset_of(session.rows, subset)
    return np.concatenate(session.executor.compute(rows.map("points", _points, session.space)))


class Follower:
    """Keeps one picture's answers up to date. No method waits.

    A refit's answers take a while to work out, and a new label must show sooner. So each label is applied
    to the answers that are at hand, in a job of its own.
    """

    def __init__(self, session: Session, background: Background) -> None:
        self.session = session
        self._result = background.job(
            "Opening the result", lambda _: finished_result(session.project.folder.url)
        )
        self._is_current = background.job("Opening the result", lambda own, labels: own.labels == labels)
        self._stored = background.job("Reading the result", self._read)
        self._points = background.job("Reading the rows", lambda subset: points_of(session, subset))
        self._refitted = background.job("Updating the map", self._predict)
        self._revised = background.job("Updating the map", self._revise)
        self._stand_in: Guesses | None = None
        self._last: Guesses | None = None
        self._shown: Answers | None = None

    def answers(self, fine: Subset, coarse: Subset) -> Answers | None:
        """A stored result is quick to read, and is given for `fine`; guesses are worked out for `coarse`.

        Until new ones are ready, it gives the last, which may be of an earlier subset.
        """
        session = self.session
        result = self._result.latest(session.summary)
        if result is not None and self._is_current.latest(result, session.labels):
            self._shown = self._stored.exact(result, fine) or self._shown
            if self._stored.is_running:
                return self._shown
            self._guess(coarse)  # so that the next label shows at once
        elif (guessed := self._guess(coarse)) is not None:
            self._shown = guessed
        elif not session.labels and session.findings is None:
            self._shown = None
        return self._shown

    def _guess(self, subset: Subset) -> Answers | None:
        if (live := self.session.live) is None or (points := self._points.exact(subset)) is None:
            return None
        if live.findings is None:
            return self._revised.latest(subset, points, live, None)
        if (base := self._refitted.exact(subset, live.findings)) is not None:
            self._stand_in = None
        elif self._last is not None and self._last.subset is subset:
            base = self._stand_in = self._stand_in if _is_of(self._stand_in, subset) else self._last
        elif not _is_of(base := self._refitted.latest(subset, live.findings), subset):
            return None
        return self._revised.latest(subset, points, live, base)

    def _read(self, result: Result, subset: Subset) -> Answers:
        codes, confidence, novelty = stored_at(result.predictions, subset.rows, self.session.executor)
        names = list(map(as_text, result.predictions.classes))
        return Answers(subset, names, codes, 1 - confidence, novelty, result.labels, is_finished=True)

    def _predict(self, subset: Subset, findings: Findings) -> Guesses:
        if len(subset.rows) == findings.rows.n_rows:
            parts = predict_blocks(findings.rows, findings.fitted, findings.labels)
        else:
            parts = predict_blocks(subset_of(findings.rows, subset), findings.fitted.model)
        proba, novelty = map(np.concatenate, zip(*self.session.executor.compute(parts), strict=True))
        return Guesses(subset, findings.names, proba, novelty)

    def _revise(self, subset: Subset, points: Array, live: Live, base: Guesses | None) -> Answers | None:
        if not live.names:
            return None
        unknown = np.full(len(points), np.nan, np.float32)
        if base is None or live.findings is None:  # Only the nearest label is known, and not how sure it is.
            codes, doubt, novelty = best_codes(live.revise(points, None)), unknown, unknown.copy()
        else:
            proba, novelty = live.revise(points, _over(live.findings.names, base)), base.novelty
            codes, doubt = best_codes(proba), 1 - proba.max(axis=1)
            self._last = Guesses(subset, live.names, proba, novelty)
        _keep_labels(codes, doubt, subset.rows, live.labels, live.names)
        return Answers(subset, live.names, codes, doubt, novelty, live.labels, is_finished=False)


def stored_at(predictions: Predictions, rows: Array, executor: Executor) -> list[Array]:
    """The class codes, confidences and novelties of some rows, which are in order."""
    shared, parts = share(predictions), np.split(rows, np.searchsorted(rows, predictions.bounds[1:-1]))
    spans = zip(pairwise(predictions.bounds.tolist()), parts, strict=True)
    found = executor.compute(
        [task("in view", _stored, shared, *span, own) for span, own in spans if len(own)]
    )
    return [np.concatenate(column) for column in zip(*found, strict=True)]


def _stored(predictions: Predictions, start: int, stop: int, rows: Array) -> list[Array]:
    return [predictions.read(name, start, stop)[rows - start] for name in ("label", "confidence", "novelty")]


def _points(block: Matrix, first_row: int, space: Space) -> Array:
    return points_in(space, block)


def _is_of(guesses: Guesses | None, subset: Subset) -> bool:
    return guesses is not None and guesses.subset is subset


def _over(names: list[str], guesses: Guesses) -> Array:
    """The probabilities of these classes, which an earlier refit may not all have known."""
    if names == guesses.names:
        return guesses.proba
    places = [guesses.names.index(name) if name in guesses.names else -1 for name in names]
    proba = np.column_stack([guesses.proba, 0 * guesses.proba[:, 0]])[:, places] + np.float32(FLOOR)
    return proba / proba.sum(axis=1, keepdims=True)


def _keep_labels(codes: Array, doubt: Array, rows: Array, labels: dict[int, str], names: list[str]) -> None:
    """A given label stands, as in the export, unless its row has no answer."""
    known = {name: code for code, name in enumerate(names)}
    given = np.fromiter(labels, np.int64, len(labels))
    own = np.fromiter((known.get(name, NO_ANSWER) for name in labels.values()), np.int64, len(labels))
    places = np.searchsorted(rows, given).clip(max=len(rows) - 1)
    stands = (rows[places] == given) & (own != NO_ANSWER) & (codes[places] != NO_ANSWER)
    codes[places[stands]], doubt[places[stands]] = own[stands], 0

"""What all the tabs share while the page is open, and the threads that do everything slow.

The page's thread only saves single answers and takes what is ready, so a key never waits for a fit.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.kernels.draws import generator
from ecb_dask.labelling.cards import Card, CardMaker
from ecb_dask.labelling.exports import write_export
from ecb_dask.labelling.live import LiveGuesses, update_guesses
from ecb_dask.labelling.project import AuditVerdict, Project
from ecb_dask.labelling.projection import Projection
from ecb_dask.labelling.refit import Refit
from ecb_dask.labelling.result import Result, current_result
from ecb_dask.labelling.row_queue import RowQueue
from ecb_dask.labelling.sheet import AuditSheet
from ecb_dask.review.disagreement import with_disagreement
from ecb_dask.review.held_out import has_estimate
from ecb_dask.review.regions import unreached_regions
from ecb_dask.review.stratified import Reference, StratifiedSample, draw_stratified
from ecb_dask.review.suggestions import CANDIDATE_ROWS, choose

BATCH = 20
RENEW_AFTER = 15  # A batch starts with the picks that explore, so most of it is used before the next.
SCANNED_ROWS = 250_000  # drawn anew for each batch, so that a refit's time hardly grows with the data
RESERVE = 60  # random rows, for a person who outruns the refits
PAUSE_SECONDS = 0.5  # after which even one new label is worth a refit
TICK_SECONDS = 0.02
RESERVE_REASON = "drawn at random, while the next suggestions are being chosen"


def ready(future: Future[Any] | None) -> Any:
    """Return the future's result, or None while it is running or if it has failed."""
    return future.result() if future and future.done() and not future.exception() else None


class Session:
    """Refits and suggests rows in one thread, and keeps the guesses up to date in another.

    Its labels, refit and guesses are replaced and never changed in place, so any thread may read them.
    """

    def __init__(
        self, project: Project, show: Sequence[str], audit_rows: int | None, executor: Executor
    ) -> None:
        self.project, self.audit_rows = project, audit_rows
        # What a person is waiting to see goes ahead of the fits on a cluster.
        self.fit_executor, self.executor = executor, replace(executor, priority=1)
        shown = show or [name for name in project.record.shown if name in project.dataset.columns]
        self.maker = CardMaker(project.dataset, shown, self.executor)
        project.sheet.remember_shown(shown)
        self.sheet, self.queue = project.sheet, RowQueue(project.sheet)
        self.projection = Projection(project.features, executor)
        self.showing: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # each tab's row
        self.refit: Refit | None = None
        self.live: LiveGuesses | None = None
        self.errors: dict[int, float] = {}  # the estimated error, by the number of labels
        self.doing, self.failure = self._first_work, ""
        self.last_key = 0.0
        self.n_batches = 0
        self.summary: dict[str, Any] | None = None
        self.reader = ThreadPoolExecutor(2, "ecb-reader")
        self.writer = ThreadPoolExecutor(1, "ecb-writer")  # saves groups of labels, in order
        self._result = self.reader.submit(current_result, project)
        self._finished: object = None  # the labels and groups that `summary` is of
        self._fitted: object = None  # likewise for the last refit
        self._audit: tuple[str, RowQueue] | None = None  # with the key of its result
        self._verdict: tuple[dict[int, str], AuditVerdict] | None = None  # with the audit's labels
        self._renewal: tuple[int, set[str]] | None = None  # the answers and classes when the batch was chosen
        self._requests: SimpleQueue[tuple[str, Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._closed = threading.Event()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._work, self._keep_live)]
        for thread in self._threads:
            thread.start()

    def close(self, wait: bool) -> None:
        self._closed.set()
        self.writer.shutdown()  # A stroke that was drawn is always saved.
        self.reader.shutdown(wait, cancel_futures=True)
        for thread in self._threads if wait else ():
            thread.join()

    @property
    def labels(self) -> dict[int, str]:
        return self.sheet.labels

    @property
    def groups(self) -> dict[int, str]:
        return self.sheet.groups

    @property
    def colours(self) -> dict[str, str]:
        return self.sheet.colours

    @property
    def is_finished(self) -> bool:
        """Whether the run's result was fitted on the present labels, in this session."""
        return self._finished == (self.labels, self.groups)

    @property
    def result(self) -> Result | None:
        """The run's result, from this session or before, until the labels change."""
        result: Result | None = ready(self._result)
        return result if result and result.labels is self.labels else None

    @property
    def estimate(self) -> tuple[float, float, float] | None:
        """The estimated error and its interval: the finished result's, or else the last refit's."""
        if result := self.result:
            error = result.summary["estimated_error"]
            return None if error is None else (error, *result.summary["error_interval"])
        if (refit := self.refit) is None or not has_estimate(refit.assessment):
            return None
        return refit.assessment.estimated_error, *refit.assessment.error_interval

    @property
    def audit(self) -> RowQueue | None:
        """The rows left in the audit, if there is one of the present labels' result."""
        if self._audit and self.summary and self.is_finished and self._audit[0] == self.summary["key"]:
            return self._audit[1]
        return None

    @property
    def is_auditing(self) -> bool:
        """Whether an audit has rows left, in this session or from an earlier one."""
        return audit.first is not None if (audit := self.audit) else self.project.is_auditing

    @property
    def verdict(self) -> AuditVerdict | None:
        audit, known = self.audit, self._verdict
        return known[1] if audit and known and known[0] is audit.sheet.labels else None

    def is_audited(self, row: int) -> bool:
        """Whether the row waits in the audit, so that its guess must not be shown."""
        return (audit := self.audit) is not None and any(card.row == row for card in audit.cards)

    def probabilities(self, row: int) -> dict[str, float]:
        """Return the present guess for a row whose card has been made. It reads nothing, and may be empty."""
        live, point = self.live, self.projection.known.get(row)
        if live is None or live.refit is None or point is None or row not in live.refit.known:
            return {}
        [proba] = live.revise(point[None], live.refit.known[row][None])
        return {} if np.isnan(proba).any() else dict(zip(live.names, proba.tolist(), strict=True))

    def cards(self, rows: Iterable[int] | dict[int, str]) -> list[Card]:
        """Read all that it takes to show, guess and label the rows. A dict has the reason for each."""
        reasons = rows if isinstance(rows, dict) else dict.fromkeys(rows, "")
        cards = self.maker.cards(reasons)
        self.project.identify(reasons, self.executor)
        self.projection.points(reasons, self.executor)
        if refit := self.refit:
            refit.proba_of(reasons, self.executor)
        return cards

    def ask_to_finish(self) -> Future[None]:
        return self._ask("Fitting every row", self._finish)

    def ask_for_audit(self) -> Future[None]:
        return self._ask("Fitting every row, and drawing the audit", self._draw_audit)

    def ask_for_verdict(self) -> Future[None]:
        return self._ask("Scoring the audit", self._score_audit)

    def ask_for_export(self, suffix: str) -> Future[Path]:
        return self._ask("Fitting every row, and writing the file", partial(self._export, suffix))

    @property
    def _first_work(self) -> str:
        return (
            "Embedding the rows, and choosing the first"
            if self.project.dataset.embed
            else "Choosing the first rows"
        )

    def _ask(self, doing: str, work: Callable[[], Any]) -> Future[Any]:
        if not self.project.can_fit:
            raise InputError("A fit needs labels of two classes or more; label some more rows first.")
        self._requests.put((doing, work, outcome := Future[Any]()))
        return outcome

    def _work(self) -> None:
        while not self._closed.wait(TICK_SECONDS):
            if not self._requests.empty():
                self._do(*self._requests.get())
            elif self._wants_refit():
                self._do("Refitting" if self.n_batches else self._first_work, self._run_refit, Future())

    def _do(self, doing: str, work: Callable[[], Any], outcome: Future[Any]) -> None:
        self.doing = doing
        try:
            result, self.failure = work(), ""
            outcome.set_result(result)
        except Exception as error:
            self._fail(doing, error)
            outcome.set_exception(error)
        self.doing = ""

    def _fail(self, doing: str, error: Exception) -> None:
        """Tell of a failure on the page. The labels are safe, and the person may go on giving them."""
        if not (isinstance(error, InputError) or self._closed.is_set()):
            logging.getLogger(__name__).exception("%s failed", doing)
        self.failure = f"{doing} failed: {error}"

    def _keep_live(self) -> None:
        followed = None
        while not self._closed.wait(TICK_SECONDS):
            with self.sheet.lock:
                now = self.refit, self.labels, list(self.sheet.classes)
            try:
                if now != followed:
                    followed = now
                    present_name = self.project.record.present_name
                    self.live = update_guesses(*now, present_name, self.projection, self.executor)
                if refit := self.refit:  # A tab may have opened a row while the refit ran.
                    refit.proba_of(self._shown_rows(), self.executor)
            except Exception as error:
                self._fail("Updating the guesses", error)
                self._closed.wait(PAUSE_SECONDS)

    def _shown_rows(self) -> list[int]:
        with self.sheet.lock:
            return list(self.showing.values())

    def _wants_refit(self) -> bool:
        has_paused = time.monotonic() - self.last_key > PAUSE_SECONDS
        return self._wants_batch() or (has_paused and self._fitted != (self.labels, self.groups))

    def _wants_batch(self) -> bool:
        if self._renewal is None:
            return True
        n_answers, classes = self._renewal
        return self.queue.n_answers - n_answers >= RENEW_AFTER or classes != set(self.sheet.counts)

    def _run_refit(self) -> None:
        self._fitted, renew = (self.labels, self.groups), self._wants_batch()
        if renew:
            self._renewal = self.queue.n_answers, set(self.sheet.counts)
        draw = partial(
            draw_stratified,
            size=CANDIDATE_ROWS,
            executor=self.fit_executor,
            seed=self.n_batches,
            among=SCANNED_ROWS,
        )
        rows = self.projection.rows
        if (fit := self.project.quick_fit(self.fit_executor)) is None:
            self.refit = None
            if renew:
                self._renew(draw(rows, self.projection.reference, None))
            return
        rows, fitted, labels = fit
        sample = draw(rows, Reference.of(fitted.model), labels)
        refit = Refit(rows, fitted, labels, sample, unreached_regions(sample))
        refit.proba_of([*self._shown_rows(), *(card.row for card in self.queue.cards)], self.executor)
        earlier = {n: error for n, error in self.errors.items() if n < len(labels.rows)}
        now = {len(labels.rows): refit.assessment.estimated_error}
        self.refit, self.errors = refit, earlier | now if has_estimate(refit.assessment) else earlier
        if renew:
            self._renew(with_disagreement(sample, rows, fitted.model, self.fit_executor))

    def _renew(self, sample: StratifiedSample) -> None:
        found = choose(sample, self.refit.labels if self.refit else None, BATCH)
        reasons = dict(zip(found.rows.tolist(), found.reasons, strict=True))
        reserve = generator(self.n_batches, "reserve").permutation(sample.rows[~sample.labelled])[:RESERVE]
        reasons |= {row: RESERVE_REASON for row in reserve.tolist() if row not in reasons}
        self.queue.renew(self.cards(reasons))
        self.n_batches += 1

    def _finish(self) -> None:
        self.writer.submit(lambda: None).result()  # Strokes that are still being saved count too.
        if not self.is_finished:
            _ = self.projection.rows  # Another thread may still be embedding them.
            fitted = self.labels, self.groups
            self.summary, self._finished = self.project.finish(self.fit_executor), fitted
            self._result = self.reader.submit(current_result, self.project)

    def _export(self, suffix: str) -> Path:
        self._finish()
        return write_export(self.project, suffix, self.maker.shown)

    def _draw_audit(self) -> None:
        self._finish()
        if self.audit is None and self.summary is not None:
            queue = RowQueue(sheet := self.project.open_audit(self.audit_rows, self.executor))
            blank = [row for row in sheet.tags if row not in sheet.labels]
            queue.renew(self.maker.cards(dict.fromkeys(blank, "drawn for the audit")))
            self._audit = self.summary["key"], queue
        if (audit := self.audit) and audit.first is None:
            self._score_audit()

    def _score_audit(self) -> None:
        if (audit := self.audit) and isinstance(audit.sheet, AuditSheet):
            self._verdict = audit.sheet.labels, self.project.verdict(audit.sheet, self.executor)

"""One sitting: the rows that wait for a label, and the thread that does everything slow.

The page's thread only changes the tables and takes cards that are ready, so a key never waits for a fit.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.kernels.draws import generator
from ecb_dask.labelling.cards import Card, CardMaker
from ecb_dask.labelling.findings import Findings
from ecb_dask.labelling.project import Project, Verdict
from ecb_dask.labelling.sheet import AuditSheet, Sheet
from ecb_dask.review.stratified import Reference, draw_stratified
from ecb_dask.review.suggestions import CANDIDATE_ROWS, choose

BATCH = 20
RENEW_AFTER = 15  # A batch starts with the picks that explore, so most of it is used before the next.
SCANNED_ROWS = 250_000  # drawn anew for each batch, so that a refit's time hardly grows with the data
RESERVE = 60  # random rows, for a person who outruns the refits
N_SUSPECTS = 10  # whose cards are made ahead
PAUSE_SECONDS = 2  # after which even one new label is worth a refit
RESERVE_REASON = "drawn at random, while the next suggestions are being chosen"


class Step(NamedTuple):
    """One answer, and what it takes to undo it."""

    card: Card
    name: str | None  # None skipped the row
    before: str | None


@dataclass
class Deck:
    """Cards in line for the labels, or for an audit."""

    sheet: Sheet
    cards: list[Card] = field(default_factory=list)
    skipped: set[int] = field(default_factory=set)
    n_steps: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def first(self) -> Card | None:
        return next(iter(self.cards), None)

    def answer(self, card: Card, name: str | None) -> Step:
        """None skips the row."""
        with self.lock:
            step = Step(card, name, self.sheet.own_answer(card.row))
            if name is None:
                self.skipped.add(card.row)
            else:
                self.sheet.update({card.row: name})
            self.n_steps += 1
            self.cards = [own for own in self.cards if own.row != card.row]
            return step

    def undo(self, step: Step) -> None:
        row = step.card.row
        with self.lock:
            if step.name is not None:
                self.sheet.update({row: step.before})
            self.n_steps -= 1
            self.skipped.discard(row)
            if row not in self.sheet.labels:
                self.cards = [step.card, *(own for own in self.cards if own.row != row)]

    def renew(self, cards: list[Card]) -> None:
        """The first card stays, so that a tab that is opened again shows the same row."""
        with self.lock:
            passed = self.skipped | self.sheet.labels.keys() | {own.row for own in self.cards[:1]}
            self.cards = self.cards[:1] + [own for own in cards if own.row not in passed]


class Session:
    def __init__(
        self, project: Project, show: Sequence[str], audit_rows: int | None, executor: Executor
    ) -> None:
        self.project, self.audit_rows, self.executor = project, audit_rows, executor
        self.maker = CardMaker(project.dataset, show, executor)
        self.deck = Deck(project.sheet)
        self.showing: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # each tab's row
        self.findings: Findings | None = None
        self.errors: dict[int, float] = {}  # the estimate, by the number of labels
        self.doing, self.failure = "Choosing the first rows", ""
        self.last_key = 0.0
        self.n_batches = 0
        self.summary: dict[str, Any] | None = None
        self._finished: dict[int, str] | None = None  # the labels that `summary` is of
        self._fitted: dict[int, str] | None = None  # likewise for `findings`
        self._audit: tuple[str, Deck] | None = None  # with the key of its result
        self._verdict: tuple[dict[int, str], Verdict] | None = None  # with the audit's labels
        self._steps_at_renewal = 0
        self._requests: dict[str, Callable[[], None]] = {}
        self._seen: dict[int, Card] = {}
        self._reader = ThreadPoolExecutor(1)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, name="ecb-refits", daemon=True)
        self._thread.start()

    def close(self, wait: bool) -> None:
        self._closed.set()
        self._reader.shutdown(wait, cancel_futures=True)
        if wait:
            self._thread.join()

    @property
    def classes(self) -> set[str]:
        return set(self.deck.sheet.labels.values())

    @property
    def is_finished(self) -> bool:
        return self._finished == self.deck.sheet.labels

    @property
    def audit(self) -> Deck | None:
        """Only one of the present labels' result."""
        if self._audit and self.summary and self.is_finished and self._audit[0] == self.summary["key"]:
            return self._audit[1]
        return None

    @property
    def is_auditing(self) -> bool:
        """Whether an audit has rows left, in this sitting or from an earlier one."""
        return audit.first is not None if (audit := self.audit) else self.project.is_auditing

    @property
    def verdict(self) -> Verdict | None:
        audit, known = self.audit, self._verdict
        return known[1] if audit and known and known[0] is audit.sheet.labels else None

    def ask_to_finish(self) -> None:
        self._ask("Fitting every row", self._finish)

    def ask_for_audit(self) -> None:
        self.ask_to_finish()
        self._ask("Drawing the audit", self._draw_audit)

    def ask_for_verdict(self) -> None:
        self._ask("Scoring the audit", self._score_audit)

    def known_card(self, row: int) -> Card | None:
        return self._seen.get(row)

    def read_card(self, row: int) -> Future[Card]:
        return self._reader.submit(
            lambda: self._seen.get(row) or self.maker.cards({row: ""}, self.findings)[0]
        )

    def _ask(self, doing: str, work: Callable[[], None]) -> None:
        if len(self.classes) < 2:
            raise InputError("A fit needs labels of two classes or more; label some more rows first.")
        self._requests[doing] = work

    def _work(self) -> None:
        while not self._closed.wait(0.02):
            if self._requests:
                doing, *_ = self._requests.copy()  # The page's thread may be adding one.
                self._do(doing, self._requests.pop(doing))
            elif self._wants_refit():
                self._do("Refitting" if self.n_batches else "Choosing the first rows", self._refit)

    def _do(self, doing: str, work: Callable[[], None]) -> None:
        self.doing = doing
        try:
            work()
            self.failure = ""
        except Exception as error:  # The labels are safe, and the person may go on giving them.
            if not (isinstance(error, InputError) or self._closed.is_set()):
                logging.getLogger(__name__).exception("%s failed", doing)
            self.failure = f"{doing} failed: {error}"
        self.doing = ""

    def _wants_refit(self) -> bool:
        if self._fitted is None or self._is_batch_used() or self.classes != set(self._fitted.values()):
            return True
        has_paused = time.monotonic() - self.last_key > PAUSE_SECONDS
        return has_paused and len(self.classes) > 1 and self._fitted != self.deck.sheet.labels

    def _is_batch_used(self) -> bool:
        return self.deck.n_steps - self._steps_at_renewal >= RENEW_AFTER

    def _refit(self) -> None:
        given, rows, seed = self.deck.sheet.labels, self.project.dataset.rows, self.n_batches
        renew = self._fitted is None or self._is_batch_used() or self.classes != set(self._fitted.values())
        self._fitted = given
        if renew:
            self._steps_at_renewal = self.deck.n_steps
        draw = partial(
            draw_stratified, size=CANDIDATE_ROWS, executor=self.executor, seed=seed, among=SCANNED_ROWS
        )
        if len(set(given.values())) < 2:
            self.findings = labels = None
            sample = draw(rows, self._unlabelled, None)
        else:
            rows, fitted, labels = self.project.quick_fit(self.executor)
            sample = draw(rows, Reference.of(fitted.model), labels)
            self.findings = Findings.of(fitted, labels, sample, self.project.record)
            earlier = {n: error for n, error in self.errors.items() if n < len(labels.rows)}
            now = {len(labels.rows): self.findings.assessment.estimated_error}
            self.errors = earlier if self.findings.no_estimate else earlier | now
        if not renew:
            return
        found = choose(sample, labels, BATCH)
        reasons = dict(zip(found.rows.tolist(), found.reasons, strict=True))
        reserve = generator(seed, "reserve").permutation(sample.rows[~sample.labelled])[:RESERVE]
        suspects = list(self.findings.suspects)[:N_SUSPECTS] if self.findings else []
        reasons |= {row: RESERVE_REASON for row in [*reserve.tolist(), *suspects] if row not in reasons}
        cards = self.maker.cards(reasons, self.findings)
        self.project.identify(reasons, self.executor)
        self.deck.renew(cards)
        labelled = {row: card for row, card in self._seen.items() if row in self.deck.sheet.labels}
        self._seen = labelled | {card.row: card for card in [*self.deck.cards, *cards]}
        self.n_batches += 1

    @cached_property
    def _unlabelled(self) -> Reference:
        dataset = self.project.dataset
        return Reference.learn(dataset.rows, "auto", self.executor, 0)

    def _finish(self) -> None:
        if not self.is_finished:
            given = self.deck.sheet.labels
            self.summary, self._finished = self.project.finish(self.executor), given

    def _draw_audit(self) -> None:
        self._finish()
        if self.audit is None and self.summary is not None:
            deck = Deck(sheet := self.project.open_audit(self.audit_rows, self.executor))
            blank = [row for row in sheet.tags if row not in sheet.labels]
            deck.renew(self.maker.cards(dict.fromkeys(blank, "drawn for the audit"), None))
            self._audit = self.summary["key"], deck
        if (audit := self.audit) and audit.first is None:
            self._score_audit()

    def _score_audit(self) -> None:
        if (audit := self.audit) and isinstance(audit.sheet, AuditSheet):
            self._verdict = audit.sheet.labels, self.project.verdict(audit.sheet, self.executor)

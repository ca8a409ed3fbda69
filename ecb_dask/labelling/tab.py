"""What one browser tab is showing, and what each of the person's actions does there."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from ecb_dask.errors import InputError
from ecb_dask.labelling import review_grid
from ecb_dask.labelling.cards import Card, Facts
from ecb_dask.labelling.exports import formats_for
from ecb_dask.labelling.listing import Filter, Listing, list_labels
from ecb_dask.labelling.row_queue import RowQueue, Step
from ecb_dask.labelling.session import Session, ready

SCREENS = ("label", "grid", "labels", "classes", "audit", "export")
WARNING_SECONDS = 6  # A warning outlasts the next keys, or a quick hand would never see it.


class Selection(NamedTuple):
    """Rows that the next class labels as one group."""

    rows: list[int]
    title: str
    facts: Facts
    examples: Future[list[Card]]


class Question(NamedTuple):
    """An action that is only carried out when it is repeated."""

    text: str
    action: str
    arguments: dict[str, Any]


class Unconfirmed(Exception):
    """Raised by an action that must be confirmed first. Its message is the question."""


class Tab:
    """The browser calls `act`, which runs the method `_on_<action>`. The map calls the other public ones."""

    def __init__(self, session: Session) -> None:
        self.session, self.screen = session, "label"
        self.message = ""
        self.question: Question | None = None
        self.painting = False
        self.selection: Selection | None = None
        self.opened: Future[list[Card]] | None = None  # a row of the person's own choosing
        self.grid: review_grid.ReviewGrid | None = None
        self.filter = Filter()
        self.listing: Future[Listing] | None = None
        self.download: Future[Path] | None = None
        self.n_downloads = self._n_opened = 0
        self._brush: str | None = None
        self._warning = "", 0.0
        self._back = "label"  # the screen from which the row or the group was opened
        self._current: tuple[RowQueue, Card] | None = None  # It changes only by this tab's own actions.
        self._steps: list[tuple[int, Step]] = []  # each with the number of its action
        self._saving: list[tuple[int, Future[Step], str]] = []
        self._serial, self._is_confirmed = 0, False
        if session.is_auditing:  # as after a reload
            self.act("audit")

    @property
    def queue(self) -> RowQueue | None:
        return self.session.audit if self.screen == "audit" else self.session.queue

    @property
    def card(self) -> Card | None:
        if self.screen == "label" and self.opened is not None:
            return self._show(cards[0]) if (cards := ready(self.opened)) else None
        if (queue := self.queue) is None or self.screen not in ("label", "audit"):
            return None
        if self._current is None or self._current[0] is not queue:
            # A new tab may be an old one, reloaded. After that, each tab keeps off the others' rows.
            taken = {row for tab, row in self.session.showing.items() if tab is not self and self._steps}
            if (card := next((card for card in queue.cards if card.row not in taken), queue.first)) is None:
                return None
            self._current = queue, card
        return self._show(self._current[1])

    @property
    def brush(self) -> str | None:
        return self._brush and self.session.project.record.present_name(self._brush)

    @property
    def subject(self) -> str:
        """What a class is chosen for. The browser sends it back, so a key answers for nothing else."""
        if self.screen == "grid":
            is_ticked = self.grid is not None and not self.grid.proposes
            return f"ticks {self.grid.number}" if self.grid and is_ticked else "review"
        if self.screen == "label" and self.painting:
            return "brush"
        if self.screen == "label" and self.selection:
            return f"group {self._n_opened}"
        return f"row {card.row}" if (card := self.card) else ""

    @property
    def probabilities(self) -> dict[str, float]:
        if self.screen != "label" or not self.subject.startswith("row") or (card := self.card) is None:
            return {}
        return {} if self.session.is_audited(card.row) else self.session.probabilities(card.row)

    @property
    def warning(self) -> str:
        text, since = self._warning
        return text if time.monotonic() - since < WARNING_SECONDS else ""

    def act(self, action: str, serial: int = 0, **arguments: Any) -> None:
        """Run one action, and turn a refusal into a warning. `serial` counts the browser's actions."""
        self.settle()
        asked, self.question = self.question, None
        self._is_confirmed = asked is not None and asked[1:] == (action, arguments)
        self.session.last_key, self.message, self._serial = time.monotonic(), "", serial
        try:
            with self._reporting():
                getattr(self, f"_on_{action}")(**arguments)
        except Unconfirmed as doubt:
            self.question = Question(str(doubt), action, arguments)
        self._is_confirmed = False

    def settle(self) -> None:
        """Take in the groups that have been saved in the background."""
        while self._saving and self._saving[0][1].done():
            serial, saved, message = self._saving.pop(0)
            with self._reporting():
                self._note(saved.result(), message, serial)

    def say(self, text: str) -> None:
        self.message = text

    def open_row(self, row: int) -> None:
        self._open()
        self.painting, self.opened = False, self.session.reader.submit(self.session.cards, [int(row)])

    def select(self, rows: Iterable[int], title: str, facts: Facts, examples: Iterable[int]) -> None:
        """Show some rows, so that the next class that is chosen labels them as one group."""
        self._open()
        cards = self.session.reader.submit(self.session.maker.cards, dict.fromkeys(map(int, examples), ""))
        self.painting, self.selection = False, Selection(list(map(int, rows)), title, facts, cards)

    def paint(self, rows: Iterable[int], note: str = "") -> None:
        """Label the rows as one group, with the brush's class. `note` is added to the message."""
        self.act("paint", self._serial, rows=list(map(int, rows)), note=note)

    def erase(self, rows: Iterable[int]) -> None:
        self.act("erase", self._serial, rows=list(map(int, rows)))

    def _on_choose(self, subject: str, name: str, is_new: bool = False, ticked: Sequence[int] = ()) -> None:
        """Give a class to `subject`, which was showing. The class `is_new` if its name was typed."""
        self._check_subject(subject)
        sheet, kind = self.session.sheet, subject.partition(" ")[0]
        name = sheet.as_read_back(name) if is_new else sheet.record.present_name(name)
        if kind == "brush":
            sheet.add_class(name)
            self._brush, self.message = name, f"The brush paints {name}."
        elif kind == "review":
            sheet.add_class(name)
            self.grid = review_grid.of_class(self.session, name)
        elif kind == "ticks":
            self._label_tiles(dict.fromkeys(ticked, name))
        elif self.selection and kind == "group":
            self._save_group(self.selection.rows, name)
            self._close()
        else:
            self._label_card(name)

    def _on_skip(self, subject: str) -> None:
        self._check_subject(subject)
        if self.screen == "label" and (self.opened or self.selection):
            self._close()
        elif (queue := self.queue) and (card := self.card) and subject != "brush":
            self._note(queue.skip(card), f"Skipped row {card.row}.", self._serial)

    def _on_undo(self) -> None:
        """Undo this tab's last step, except on rows that another tab has changed since."""
        if self._saving:
            raise InputError("Not undone: the last group is still being saved. Try again in a moment.")
        if not (places := [i for i, (_, step) in enumerate(self._steps) if step.queue is self.queue]):
            raise InputError("There is nothing to undo in this tab.")
        if (step := self._steps[places[-1]][1]).answers and step.queue is self.session.queue:
            self._check_audit()
        n_changed = step.queue.undo(step)
        del self._steps[places[-1]]
        if step.card and step.card.row not in step.queue.sheet.labels:
            self._current, self.opened, self.selection = (step.queue, step.card), None, None
        if n_changed:
            raise InputError(f"Not undone: {_count(n_changed)}, which another tab has changed since.")
        self.message = f"Undone: {f'row {step.card.row}' if step.card else _count(len(step.answers))}."

    def _on_retract(self, since: int) -> None:
        """Undo the digits from action `since` on, which turned out to be the start of a word."""
        for _, saved, _ in self._saving:
            saved.exception()
        self.settle()
        self._is_confirmed = True
        for _ in [step for serial, step in self._steps if serial >= since]:
            self._on_undo()
            self.message = "That digit began a word, so it gave no label."

    def _on_go(self, screen: str) -> None:
        if screen not in SCREENS:
            raise InputError(f"The page has no screen {screen}.")
        self.screen, self.opened, self.selection, self._back = screen, None, None, "label"
        if screen == "labels":
            self._on_list()

    def _on_back(self) -> None:
        if self.screen == "label" and self.painting:
            self.painting = False
        elif self.screen == "label":
            self._close()
        else:
            self._on_go("label")

    def _on_cancel(self) -> None:
        """Do nothing, since any action drops the question."""

    def _on_say(self, text: str) -> None:
        self.message = text

    def _on_warn(self, text: str) -> None:
        raise InputError(text)

    def _on_open(self, row: int) -> None:
        self.open_row(row)

    def _on_paint(self, rows: list[int], note: str) -> None:
        if self.brush is None:
            raise InputError("Not saved: choose the class to paint first.")
        self._save_group(rows, self.brush, note)

    def _on_erase(self, rows: list[int]) -> None:
        self._check_audit()
        session = self.session

        def erase() -> Step:  # It runs after any stroke that is still being saved.
            if not (erased := [row for row in rows if session.sheet.page_answer(row)]):
                raise InputError("Nothing was erased: no label of the page's lies there.")
            return session.queue.answer(dict.fromkeys(erased))

        self._saving.append((self._serial, session.writer.submit(erase), "Erased: {}."))

    def _on_search(self, query: str) -> None:
        if query.strip():
            self._show_grid(review_grid.of_text(self.session, query.strip()))

    def _on_like(self, row: int) -> None:
        self._show_grid(review_grid.of_neighbours(self.session, row))

    def _on_review(self) -> None:
        self._show_grid(self.grid if self.grid and self.grid.proposes else None)

    def _on_doubts(self) -> None:
        self._show_grid(review_grid.of_doubtful_weak_labels(self.session))

    def _on_turn(self) -> None:
        if self.grid and self.grid.page.done():
            self.grid.turn()

    def _on_accept(self, page: int, ticked: Sequence[int]) -> None:
        if self.grid is None or page != self.grid.number:
            raise InputError("Not saved: those rows are no longer showing.")
        present, labels = self.session.project.record.present_name, self.session.labels
        # A row that was opened from the grid, and labelled there, keeps that label.
        accepted = {row for row in ticked if row not in labels}
        tiles = ready(self.grid.page)
        self._label_tiles({card.row: present(note.proposed) for card, note in tiles if card.row in accepted})
        self.grid.turn()

    def _on_list(self, **wanted: Any) -> None:
        if wanted:  # Another search starts at the first page.
            self.filter = self.filter._replace(page=0)._replace(**wanted)
        self.listing = self.session.reader.submit(list_labels, self.session, self.filter)

    def _on_change(self, row: int) -> None:
        if len(rows := self._listed(row)) == 1:
            self.open_row(row)
        else:
            self.select(rows, f"A group of {_count(len(rows))}", {}, rows[:: len(rows) // 6 + 1])

    def _on_remove(self, row: int) -> None:
        self._check_audit()
        rows, session = self._listed(row), self.session
        self._save(lambda: {row: session.sheet.removal(row) for row in rows}, None, "Removed: {}.")

    def _on_add_class(self, name: str) -> None:
        self.session.sheet.add_class(name := self.session.sheet.as_read_back(name))
        self.message = f"{name} is a class."

    def _on_rename(self, old: str, name: str) -> None:
        sheet = self.session.sheet
        is_merge = (known := sheet.as_read_back(name)) in sheet.classes and known != old
        if is_merge and not self._is_confirmed:
            ends = " It also ends the audit." * self.session.is_auditing
            raise Unconfirmed(f"Merge {old} into {known}? That cannot be undone.{ends}")
        if (name := " ".join(name.split())) != old:
            self._check_audit()
            sheet.rename(old, name)
            self.message = f"{old} is now {'part of ' * is_merge}{sheet.record.present_name(old)}."
            self.filter = self.filter._replace(name="")

    def _on_recolour(self, name: str, colour: str) -> None:
        self.session.sheet.recolour(name, colour)

    def _on_audit(self) -> None:
        self.session.ask_for_audit()
        self._on_go("audit")

    def _on_finish(self) -> None:
        self.session.ask_to_finish()

    def _on_export(self, suffix: str) -> None:
        if suffix not in formats_for(self.session.project.dataset):
            raise InputError(f"This data cannot be exported as .{suffix}.")
        self.download, self.n_downloads = self.session.ask_for_export(suffix), self.n_downloads + 1

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._warning = str(error), time.monotonic()
        except OSError as error:
            self._warning = f"Not saved: {error.strerror}. Put that right, and try again.", time.monotonic()

    def _check_subject(self, subject: str) -> None:
        if not subject:
            raise InputError("Not saved: no row was showing.")
        if subject != self.subject:
            what = subject if subject.startswith("row") else "something"
            raise InputError(f"Not saved: that key was for {what}, which is no longer showing.")

    def _check_audit(self) -> None:
        if self.session.is_auditing and not self._is_confirmed:
            raise Unconfirmed("Not saved yet: changing the labels ends the audit that is under way. Go on?")

    def _show(self, card: Card) -> Card:
        if self.session.showing.get(self) != card.row:
            with self.session.sheet.lock:
                self.session.showing[self] = card.row
        return card

    def _show_grid(self, shown: review_grid.ReviewGrid | None) -> None:
        self._on_go("grid")
        self.grid = shown

    def _open(self) -> None:
        self._n_opened += 1
        self._back = self._back if self.screen == "label" else self.screen
        self.screen, self.opened, self.selection = "label", None, None

    def _close(self) -> None:
        self.screen, self.opened, self.selection, self._back = self._back, None, None, "label"

    def _listed(self, row: int) -> list[int]:
        listing = ready(self.listing)
        for line in listing.lines if listing else ():
            if line.card.row == row:
                return list(line.rows)
        raise InputError("Not saved: that line is no longer showing.")

    def _label_card(self, name: str) -> None:
        queue, card = self.queue, self.card
        assert queue is not None
        assert card is not None
        if self.screen != "audit":
            self._check_audit()
        message = f"Saved: row {card.row} is {name}."
        if not self.opened and (other := queue.sheet.labels.get(card.row, name)) != name:
            message += f" Another tab had said {other}; Undo puts that back."
        self._note(queue.answer({card.row: name}, card=card), message, self._serial)
        if self.opened:
            self._close()

    def _label_tiles(self, answers: dict[int, str]) -> None:
        if not answers:
            raise InputError("Not saved: no row is ticked.")
        self._check_audit()
        self._note(self.session.queue.answer(answers), "Saved: {}.", self._serial)

    def _save_group(self, rows: list[int], name: str, note: str = "") -> None:
        if not rows:
            raise InputError("Not saved: no row there is without a label.")
        self._check_audit()
        message = f"Saved: {{}} as {name}, in one group. {note}"
        self._save(lambda: dict.fromkeys(rows, name), f"page-{uuid4().hex[:8]}", message)

    def _save(self, answers: Callable[[], dict[int, Any]], group: str | None, message: str) -> None:
        """Save the answers in the background, since rows that have no card must be read first."""
        session = self.session

        def save() -> Step:
            session.project.identify(labels := answers(), session.executor)
            return session.queue.answer(labels, group)

        self._saving.append((self._serial, session.writer.submit(save), message))

    def _note(self, step: Step, message: str, serial: int) -> None:
        """Keep a saved step for undo, and tell of it.

        If the step has no card, {} in `message` stands for its number of rows.
        """
        self._steps.append((serial, step))
        self.message = message if step.card else message.replace("{}", _count(len(step.answers)), 1)
        if self._current and (self._current[1].row in step.answers or self._current[1] is step.card):
            self._current = None
        if step.queue is not self.session.queue:
            self.session.sheet.take_classes()
            if step.queue.first is None:
                self.session.ask_for_verdict()


def _count(n_rows: int) -> str:
    return "1 row" if n_rows == 1 else f"{n_rows:,} rows"

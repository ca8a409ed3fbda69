"""What one browser tab is showing, and what each key does there."""

import time
from concurrent.futures import Future

from ecb_dask.errors import InputError
from ecb_dask.io.values import folded, spelling_key
from ecb_dask.labelling.cards import Card
from ecb_dask.labelling.session import Deck, Session, Step
from ecb_dask.workflow.record.state import Class

DIGITS = "123456789"
LISTED = 14


class Tab:
    """`screen` is label, list, correct, audit or result."""

    def __init__(self, session: Session) -> None:
        self.session, self.screen = session, "label"
        self.query, self.cursor, self.message = "", 0, ""
        self.listed: list[int] = []  # fixed while the list is open, so that a refit moves nothing
        self.place = 0
        self._corrected: Future[Card] | None = None
        self._held: tuple[Deck, Card] | None = None  # It changes only by this tab's own keys.
        self._steps: list[tuple[Deck, Step]] = []
        self._may_end_audit = False
        if session.is_auditing:  # as after a reload
            self._command("a")

    @property
    def deck(self) -> Deck | None:
        return self.session.audit if self.screen == "audit" else self.session.deck

    @property
    def card(self) -> Card | None:
        if self.screen == "correct" and self._corrected is not None:
            return self._corrected.result() if self._corrected.done() else None
        if (deck := self.deck) is None or self.screen not in ("label", "audit"):
            return None
        if self._held is None or self._held[0] is not deck:
            # A new tab may be an old one, reloaded. After that, each tab keeps off the others' rows.
            taken = {row for tab, row in self.session.showing.items() if tab is not self and self._steps}
            if (card := next((own for own in deck.cards if own.row not in taken), deck.first)) is None:
                return None
            self._hold(deck, card)
            return card
        return self._held[1]

    def style_of(self, name: str) -> Class | None:
        """A class's key and colour, which never change by themselves."""
        record = self.session.project.record
        return record.classes.get(record.keys.get(name, 0))

    @property
    def classes(self) -> list[str]:
        """The likeliest first. With no guess, as in an audit, they go by name."""
        audited = self.deck.sheet.labels.values() if self.deck else ()
        chances = self.card.chances if self.card else {}
        return sorted(
            {*self.session.classes, *audited}, key=lambda name: (-chances.get(name, 0), folded(name), name)
        )

    @property
    def choices(self) -> list[str]:
        """The classes that match the search, its exact match first."""
        query = folded(self.query)
        found = [
            name for name in self.classes if all(folded(word) in folded(name) for word in self.query.split())
        ]
        return sorted(found, key=lambda name: folded(name) != query)[: len(DIGITS)]

    @property
    def new_class(self) -> str | None:
        name = self.query.strip()
        return name if name and folded(name) not in map(folded, self.classes) else None

    def search(self, query: str) -> None:
        if query != self.query:
            self.query, self.cursor = query, 0

    def press(self, key: str, row: int | None, shown: list[str]) -> None:
        """`row` and the classes `shown` were on the screen at the time: a key answers for nothing else."""
        self.session.last_key, self.message = time.monotonic(), ""
        try:
            if key in ("ArrowDown", "ArrowUp"):
                self._move(1 if key == "ArrowDown" else -1)
            elif self.screen == "list" and (key == "Enter" or key.startswith("place ")):
                self._open(self.place if key == "Enter" else int(key.removeprefix("place ")))
            elif key == "double":
                self.message = "Not saved: the second click of a double click answers nothing."
            elif key in (*DIGITS, "Enter", "new", "s") or key.startswith("choice "):
                if (card := self.card) is not None and card.row == row:
                    self._answer(card, key, shown)
                elif row is not None:
                    self.message = f"Not saved: that key was for row {row}, which is no longer showing."
                else:
                    self.message = "Not saved: no row was showing."
            else:
                self._command(key)
        except InputError as error:
            self.message = str(error)
        except OSError as error:
            self.message = f"Not saved: {error.strerror}. Put that right, and press the key again."

    def _hold(self, deck: Deck, card: Card) -> None:
        self._held, self.session.showing[self] = (deck, card), card.row

    def _move(self, step: int) -> None:
        if self.screen == "list":
            self.place = max(min(self.place + step, len(self.listed) - 1), 0)
        else:
            self.cursor = max(min(self.cursor + step, len(self.choices) - (self.new_class is None)), 0)

    def _open(self, place: int) -> None:
        if place < len(self.listed):
            self.place = place
            self.screen, self._corrected = "correct", self.session.read_card(self.listed[place])

    def _answer(self, card: Card, key: str, shown: list[str]) -> None:
        deck = self.deck
        assert deck is not None
        if key == "s":
            name = None
        elif key in DIGITS:
            keyed = [own for own in self.classes if (style := self.style_of(own)) and style.key == int(key)]
            if not keyed:
                raise InputError(f"Not saved: no class has the key {key}.")
            name = keyed[0]
        elif key.startswith("choice "):
            name = shown[int(key.removeprefix("choice "))]
        elif key == "Enter" and self.cursor < len(self.choices):
            name = self.choices[self.cursor]
        elif self.query.strip():
            name = deck.sheet.as_read_back(self.query)
            name = next((own for own in self.classes if spelling_key(own) == spelling_key(name)), name)
        else:
            return
        if (
            name is not None
            and self.screen != "audit"
            and self.session.is_auditing
            and not self._may_end_audit
        ):
            self._may_end_audit = True
            raise InputError(
                "Not saved: a new label ends the audit that is under way. Press a to go on with the audit, "
                "or give the label again to end it."
            )
        if name is not None or self.screen != "correct":
            other = None if self.screen == "correct" else deck.sheet.labels.get(card.row)
            self._steps.append((deck, deck.answer(card, name)))
            self._may_end_audit = False
            self.message = f"Skipped row {card.row}." if name is None else f"Saved: row {card.row} is {name}."
            if name is not None and other not in (None, name):
                self.message += f" Another tab had said {other}; u puts that back."
            if self._held and self._held[1].row == card.row:
                self._held = None
        self.query, self.cursor = "", 0
        if self.screen == "correct":
            self.screen = "list"
        elif self.screen == "audit" and deck.first is None:
            self.session.ask_for_verdict()

    def _undo(self, deck: Deck) -> None:
        """Only this tab's own last step, and only while its answer stands."""
        places = [place for place, (own, _) in enumerate(self._steps) if own is deck]
        if not places:
            raise InputError("There is nothing to undo in this tab.")
        step = self._steps[places[-1]][1]
        row = step.card.row
        if step.name not in (None, deck.sheet.labels.get(row)):
            self.message = f"Not undone: another tab has since changed row {row}."
        else:
            deck.undo(step)
            self.message = f"Undone: row {row}."
            if row not in deck.sheet.labels:
                self._hold(deck, step.card)
        del self._steps[places[-1]]

    def _command(self, key: str) -> None:
        session = self.session
        self.query, self.cursor = "", 0
        if key == "u" and self.deck is not None:
            self._undo(self.deck)
            self.listed = [row for row in self.listed if row in session.deck.sheet.labels]
            self._move(0)
        elif key == "l":
            labels, suspects = (
                session.deck.sheet.labels,
                session.findings.suspects if session.findings else {},
            )
            self.listed = [row for row in dict.fromkeys([*suspects, *reversed(labels)]) if row in labels]
            self.screen, self.place = "list", 0
        elif key == "f":
            session.ask_to_finish()
            self.screen = "result"
        elif key == "a":
            session.ask_for_audit()
            self.screen = "audit"
        elif key == "Escape":
            self.screen = "list" if self.screen == "correct" else "label"

"""The rows that wait for an answer, and answers that can be undone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ecb_dask.labelling.cards import Card
from ecb_dask.labelling.sheet import Sheet


class Step(NamedTuple):
    """One action of the person's, and what it takes to undo it. A skip has a card and no answers."""

    queue: "RowQueue"
    answers: Mapping[int, str | None]  # the page's, once the action was done
    before: Mapping[int, str | None]
    groups_before: Mapping[int, str | None]
    card: Card | None = None
    group: str | None = None


@dataclass(eq=False)
class RowQueue:
    """The cards that wait for a label, or for an audit. `cards` is replaced, never changed in place."""

    sheet: Sheet
    cards: list[Card] = field(default_factory=list)
    skipped: set[int] = field(default_factory=set)
    n_answers: int = 0

    @property
    def first(self) -> Card | None:
        return next(iter(self.cards), None)

    def answer(
        self, answers: Mapping[int, str | None], group: str | None = None, card: Card | None = None
    ) -> Step:
        """Save the answers, as `Sheet.update` takes them. Erasing a `group` uncovers what was there."""
        sheet = self.sheet
        with sheet.lock:
            before = {row: sheet.page_answer(row) for row in answers}
            groups_before = {row: sheet.groups.get(row) for row in answers}
            sheet.update(answers, dict.fromkeys(answers, group))
            after = {row: sheet.page_answer(row) for row in answers}
            self.n_answers += len(answers)
            self.cards = [card for card in self.cards if card.row not in sheet.labels]
        return Step(self, after, before, groups_before, card, group)

    def skip(self, card: Card) -> Step:
        with self.sheet.lock:
            self.skipped.add(card.row)
            self.n_answers += 1
            self.cards = [other for other in self.cards if other.row != card.row]
        return Step(self, {}, {}, {}, card)

    def undo(self, step: Step) -> int:
        """Put back the rows whose answer still stands, and return how many others have been changed since."""
        sheet = self.sheet

        def renamed(name: str | None) -> str | None:
            return name and sheet.record.present_name(name)

        with sheet.lock:
            rows = [row for row, name in step.answers.items() if sheet.page_answer(row) == renamed(name)]
            if step.group:  # Erasing it brings back what it covered.
                sheet.update(dict.fromkeys(rows))
            if changes := {
                row: name
                for row in rows
                if (name := renamed(step.before[row]), step.groups_before[row])
                != (sheet.page_answer(row), sheet.groups.get(row))
            }:
                sheet.update(changes, step.groups_before)
            if (card := step.card) is not None and card.row not in sheet.labels:
                self.skipped.discard(card.row)
                self.cards = [card, *(other for other in self.cards if other.row != card.row)]
        return len(step.answers) - len(rows)

    def renew(self, cards: list[Card]) -> None:
        """Replace the waiting cards. The first stays, so that a tab that is reloaded shows the same row."""
        with self.sheet.lock:
            passed, labels = self.skipped | {card.row for card in self.cards[:1]}, self.sheet.labels
            fresh = [card for card in cards if card.row not in passed and card.row not in labels]
            self.cards = self.cards[:1] + fresh

"""Many rows at once, a page at a time, for the person to tick."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from ecb_dask.errors import InputError
from ecb_dask.labelling import search
from ecb_dask.labelling.cards import Card
from ecb_dask.labelling.session import Session

PAGE_ROWS = 20
_NUMBERS = count()


class Note(NamedTuple):
    proposed: str | None = None  # the class that accepting the row gives it
    text: str = ""


class Tile(NamedTuple):
    card: Card
    note: Note


@dataclass(eq=False)
class ReviewGrid:
    """The rows that `find` gives, which are read in the background a page at a time.

    With `proposes`, each row comes ticked and with a class. Without, the person ticks rows and names a class.
    """

    session: Session
    title: str
    proposes: bool
    find: Callable[[], dict[int, Note]]
    name: str | None = None  # the class whose rows these are
    n_found: int = 0
    number: int = field(init=False)  # of this page of rows, among all that any tab has shown
    page: Future[list[Tile]] = field(init=False)
    _left: dict[int, Note] | None = None

    def __post_init__(self) -> None:
        self.turn()

    @property
    def has_more(self) -> bool:
        return bool(self._left)

    def turn(self) -> None:
        self.number, self.page = next(_NUMBERS), self.session.reader.submit(self._next_page)

    def _next_page(self) -> list[Tile]:
        session = self.session
        if self._left is None:
            self._left = self.find()
            self.n_found = len(self._left)
        left = [
            (row, note)
            for row, note in self._left.items()
            if not (self.proposes and (row in session.labels or session.is_audited(row)))
        ]
        shown, self._left = dict(left[:PAGE_ROWS]), dict(left[PAGE_ROWS:])
        return [Tile(card, shown[card.row]) for card in session.cards(list(shown))]


def of_class(session: Session, name: str) -> ReviewGrid:
    def find() -> dict[int, Note]:
        refit, rows = session.refit, []
        if refit:
            names = map(session.project.record.present_name, refit.names)
            rows = search.guessed_as([code for code, other in enumerate(names) if other == name], refit)
        if len(rows) < PAGE_ROWS and session.sheet.counts[name]:  # a rare class, or the only one so far
            rows += search.like_labelled(session, name)
        return dict.fromkeys(rows, Note(name))

    return ReviewGrid(session, f"Rows that look like {name}", True, find, name)


def of_doubtful_weak_labels(session: Session) -> ReviewGrid:
    if (refit := session.refit) is None or refit.rows.weak is None:
        raise InputError("No weak labels have been fitted yet.")

    def find() -> dict[int, Note]:
        doubts = search.doubtful_weak_labels(refit, session.executor)
        return {row: Note(*doubt) for row, doubt in doubts.items()}

    return ReviewGrid(session, "Weak labels that are probably wrong", True, find)


def of_text(session: Session, query: str) -> ReviewGrid:
    def find() -> dict[int, Note]:
        return dict.fromkeys(search.with_text(session, query), Note())

    return ReviewGrid(session, f"Rows with “{query}”", False, find)


def of_neighbours(session: Session, row: int) -> ReviewGrid:
    def find() -> dict[int, Note]:
        return dict.fromkeys(search.nearest_to(session, row), Note())

    return ReviewGrid(session, f"Rows most like row {row}", False, find)

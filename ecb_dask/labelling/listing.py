"""The labels that have been given, searched, filtered and paged. A stroke or a lasso is one line."""

from typing import NamedTuple

from ecb_dask.io.values import folded
from ecb_dask.labelling.cards import Card
from ecb_dask.labelling.search import with_text
from ecb_dask.labelling.session import Session

PAGE_LINES = 15


class Filter(NamedTuple):
    query: str = ""
    name: str = ""  # of the one class to list
    doubted: bool = False  # whether to list only the labels that the others contradict
    page: int = 0


class Line(NamedTuple):
    card: Card  # of the first row
    rows: list[int]
    favoured: str | None  # the class that the other labels point to, if it is another


class Listing(NamedTuple):
    lines: list[Line]
    page: int
    n_pages: int
    n_lines: int


def list_labels(session: Session, wanted: Filter) -> Listing:
    """List the newest labels first, or the likeliest mistakes first if only those are wanted."""
    labels, groups = session.labels, session.groups
    suspects = session.refit.suspects if session.refit else {}
    suspects = {row: session.project.record.present_name(name) for row, name in suspects.items()}
    suspects = {row: name for row, name in suspects.items() if labels.get(row, name) != name}
    rows = list(suspects if wanted.doubted else reversed(labels))
    if wanted.name:
        rows = [row for row in rows if labels[row] == wanted.name]
    if query := folded(wanted.query):
        found = set(with_text(session, query, labels))
        names = {name for name in set(labels.values()) if query in folded(name)}
        rows = [row for row in rows if row in found or labels[row] in names]
    lines: dict[object, list[int]] = {}
    for row in rows:
        lines.setdefault((groups[row], labels[row]) if row in groups else row, []).append(row)
    n_pages = max(-(-len(lines) // PAGE_LINES), 1)
    page = min(max(wanted.page, 0), n_pages - 1)
    shown = list(lines.values())[page * PAGE_LINES :][:PAGE_LINES]
    cards = session.cards([group[0] for group in shown])
    listed = [
        Line(card, group, suspects.get(card.row) if all(row in suspects for row in group) else None)
        for card, group in zip(cards, shown, strict=True)
    ]
    return Listing(listed, page, n_pages, len(lines))

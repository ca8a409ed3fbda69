"""What a run's record holds, and the events that change it.

The state is what the journal's events, applied in order, come to. Each source (a file, a column or the page)
has at most one label on a row, and the latest of a row's labels stands. Rows go by their number in the data
as it was last seen; a row that is no longer in the data has a negative one.

An event is `[name, arguments]` for the method `_on_<name>`, so those names and arguments are the format.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from ecb_dask.io.values import as_text

PAGE = "the page"
OLD_PAGE = "the page, before the upgrade"

Event: TypeAlias = tuple[str, dict[str, Any]]


class Identity(NamedTuple):
    """What a row is recognised by. `id` is None where the data has none, or has it on several rows."""

    id: str | None
    checksum: int | None


class Label(NamedTuple):
    """What one source says of one row. `order` is the number of the event that gave it."""

    order: int
    source: str
    text: str | None  # the class as the source spelled it
    key: int | None  # of the class; None takes the row's label back
    group: str | None
    covered: "Label | None" = (
        None  # the page's earlier label, if this one's stroke or lasso was drawn over it
    )


class Class(NamedTuple):
    """A class of the run."""

    key: int  # from 1, in the order in which the classes appeared; it is never given to another
    name: Any  # a number or a string
    colour: str  # as #rrggbb


@dataclass
class Source:
    """A file, a column or the page, with the labels that it gives."""

    labels: dict[int, Label] = field(default_factory=dict)
    dtype: str | None = None  # of a typed column, which the classes keep
    # Once the data has been reordered: the row that each of the numbers in the source's file stands for.
    numbering: dict[int, int] | None = None


@dataclass
class RecordedAudit:
    """The rows that were drawn from one result. No fit reads their answers."""

    labels_version: int = 0  # of the record, when it was drawn
    file: str | None = None  # where `ecb suggest` put it, to be filled in
    tags: dict[int, str] = field(default_factory=dict)  # each row's `audit` cell
    ids: dict[int, str | None] = field(default_factory=dict)
    answers: dict[int, int] = field(default_factory=dict)  # each answered row's class, by its key


class SourceSample(NamedTuple):
    """Some rows of a weak source that is matched by position, as they were when it was last checked."""

    data: dict[str, Any]  # the data's version
    files: str  # a digest of the names, sizes and times of the source's files
    lines: list[list[Any]]  # each a row's number, id and checksum, and what the source said of it


class Table(NamedTuple):
    """`RUN/labels.csv`, as the record last wrote it."""

    checksum: int
    header: str
    order: int


class State:
    """All that the events of a record add up to."""

    def __init__(self) -> None:
        self.order = 0  # counts the events
        self.labels_version = 0  # the order of the last event that changed what a fit would be given
        self.inputs: dict[str, Any] = {}  # the flags and settings that a refit repeats
        self.data: dict[str, Any] = {}  # the version of the data that the rows' numbers are right for
        self.identities: dict[int, Identity] = {}
        self.sources: dict[str, Source] = {}
        self.samples: dict[str, SourceSample] = {}
        self.standing: dict[int, Label] = {}  # each row's latest label, the oldest first
        self.erased_groups: set[str | None] = set()  # wherever they showed
        self.classes: dict[int, Class] = {}
        self.keys: dict[str, int] = {}  # of each class's present name and earlier names
        self.n_keys = 0
        self.audits: dict[str, RecordedAudit] = {}  # by the name of the draw, the latest last
        self.shown: list[str] = []  # the columns by which the page shows a row
        self.table: Table | None = None
        self.own_table: int | None = None  # the checksum of a user's table in its place, when last read

    def id_of(self, row: int) -> str | None:
        return self.identities[row].id if row in self.identities else None

    def apply(self, event: Event) -> None:
        self.order += 1
        getattr(self, f"_on_{event[0]}")(**event[1])

    def _on_start(self, order: int) -> None:
        """Go on counting events after a fresh start, so that the last result is older than the record."""
        self.order = order

    def _on_inputs(self, inputs: dict[str, Any]) -> None:
        self.inputs = inputs

    def _on_data(self, data: dict[str, Any]) -> None:
        self.data = data

    def _on_sample(self, source: str, data: dict[str, Any], files: str, lines: list[list[Any]]) -> None:
        self.samples = self.samples | {source: SourceSample(data, files, lines)}

    def _on_table(self, checksum: int | None, header: str) -> None:
        self.table = None if checksum is None else Table(checksum, header, self.order)

    def _on_shown(self, columns: list[str]) -> None:
        self.shown = columns

    def _on_own_table(self, checksum: int) -> None:
        self.own_table = checksum

    def _on_identify(self, rows: list[int], ids: list[str | None], checksums: list[int | None]) -> None:
        self.identities.update(zip(rows, map(Identity, ids, checksums), strict=True))

    def _on_move(self, old: list[int], new: list[int]) -> None:
        """Renumber the rows. `old` has every row that has a label."""
        now = dict(zip(old, new, strict=True))
        self.identities = {now[row]: identity for row, identity in self.identities.items() if row in now}
        self.standing = {now[row]: label for row, label in self.standing.items()}
        for source in self.sources.values():
            numbering = source.numbering or {row: row for row in source.labels}
            source.numbering = {number: now[row] for number, row in numbering.items() if row in source.labels}
            source.labels = {now[row]: label for row, label in source.labels.items()}
        self.labels_version = self.order

    def _on_copy(self, source: str, of: str, rows: list[int]) -> None:
        """Add a file under a new name. The labels that it repeats keep their place in the order."""
        earlier = self.sources[of]
        labels = {row: earlier.labels[row]._replace(source=source) for row in rows}
        self.sources[source] = Source(labels, earlier.dtype, earlier.numbering)

    def _on_source(self, source: str, dtype: str | None, renumbered: bool) -> None:
        entry = self.sources.setdefault(source, Source())
        entry.dtype, entry.numbering = dtype, None if renumbered else entry.numbering

    def _on_label(
        self,
        source: str,
        rows: list[int],
        texts: list[str | None],
        keys: list[int | None],
        groups: list[str | None],
    ) -> None:
        entry = self.sources.setdefault(source, Source())
        for row, text, key, group in zip(rows, texts, keys, groups, strict=True):
            covered = entry.labels.get(row) if source == PAGE and group else None
            entry.labels[row] = label = Label(self.order, source, text, key, group, covered)
            earlier = self.standing.pop(row, None)
            self.standing[row] = label if earlier is None else self._latest(row) or label
        self.erased_groups -= set(groups)
        self.labels_version = self.order

    def _on_withdraw(self, source: str, rows: list[int]) -> None:
        """Erase a source's labels on these rows. What they covered stands again, or else another source's.

        A group that has been erased wherever it showed does not come back.
        """
        labels = self.sources[source].labels
        touched = {labels[row].group for row in rows} - {None}
        for row in rows:
            erased, lower = labels[row], labels[row].covered
            for other in self.sources.values():  # with the same label in any earlier copy of the file
                if row in other.labels and other.labels[row].order == erased.order:
                    del other.labels[row]
            while lower and lower.group in self.erased_groups:
                lower = lower.covered
            if lower:  # Its class may have been merged meanwhile.
                labels[row] = lower._replace(key=self.keys.get(lower.text or ""))
            if (latest := self._latest(row)) is None:
                del self.standing[row]
            else:
                self.standing[row] = latest
        if touched:
            self.erased_groups |= touched - {label.group for label in labels.values()}
        self.labels_version = self.order

    def _on_class(self, key: int, name: Any, colour: str) -> None:
        if key in self.classes and self.classes[key].name != name:
            self.labels_version = self.order
        self.classes[key] = Class(key, name, colour)
        self.keys[as_text(name)] = key
        self.n_keys = max(self.n_keys, key)

    def _on_merge(self, key: int, into: int) -> None:
        del self.classes[key]
        for labels in (self.standing, *(source.labels for source in self.sources.values())):
            labels.update(
                {row: label._replace(key=into) for row, label in labels.items() if label.key == key}
            )
        self.keys = {name: into if known == key else known for name, known in self.keys.items()}
        for audit in self.audits.values():
            audit.answers = {row: into if known == key else known for row, known in audit.answers.items()}
        self.labels_version = self.order

    def _on_audit(
        self, name: str, rows: list[int], tags: list[str], ids: list[str | None], file: str | None
    ) -> None:
        audit = self.audits[name] = self.audits.pop(name, RecordedAudit())
        audit.tags.update(zip(rows, tags, strict=True))
        audit.ids.update(zip(rows, ids, strict=True))
        audit.labels_version, audit.file = self.labels_version, file or audit.file

    def _on_answer(self, name: str, rows: list[int], keys: list[int | None]) -> None:
        audit = self.audits[name] = self.audits.pop(name)
        answers = {**audit.answers, **dict(zip(rows, keys, strict=True))}
        audit.answers = {row: key for row, key in answers.items() if key is not None}

    def _latest(self, row: int) -> Label | None:
        """Return a row's latest label.

        One that names no group stays in the group of the label it corrects.
        """
        labels = sorted(source.labels[row] for source in self.sources.values() if row in source.labels)
        groups = [label.group for label in labels if label.group is not None]
        return labels[-1]._replace(group=groups[-1] if groups else None) if labels else None

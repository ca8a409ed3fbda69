"""What the page writes its answers to: the run's labels, or one audit. Each is saved before it returns."""

import csv
import io
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import RLock

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.labels.tables import CELL_ERRORS
from ecb_dask.io.results.export import as_cell
from ecb_dask.io.values import as_text, spelling_key
from ecb_dask.workflow import files
from ecb_dask.workflow.record import audits, table
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import PAGE, Class, Identity

AUDIT_HEADER = "\ufeffrow,label,audit\n"
TAKEN_BACK = ""  # the answer that leaves a row with no label, whichever source gave it one

Groups = Mapping[int, str | None]


class Sheet(ABC):
    """A table of answers. `labels` is replaced and never changed in place, so any thread may read it."""

    labels: dict[int, str]

    def __init__(self, record: Record, lock: RLock) -> None:
        self.record, self.lock = record, lock
        self.groups: dict[int, str] = {}

    @abstractmethod
    def update(self, changes: Mapping[int, str | None], groups: Groups | None = None) -> None:
        """Save a class for each row. None erases the page's answer, and brings back any that it covered.

        If it raises, nothing has changed.
        """

    def as_read_back(self, name: str) -> str:
        """Return the name that a typed class will have: 1 for 1.0, or a known class's spelling of it."""
        text = " ".join(name.split())
        if text in CELL_ERRORS or (value := self.record.as_classes([text])[0]) is None:
            raise InputError(f"In a table, “{name}” means no label; choose another name.")
        with self.lock:
            known = [as_text(entry.name) for entry in self.record.classes.values()]
        return next((name for name in known if spelling_key(name) == spelling_key(value)), as_text(value))

    def page_answer(self, row: int) -> str | None:
        """Return what `update` would take to put the row back as it is now."""
        return self.labels.get(row)


class LabelSheet(Sheet):
    """The run's labels and classes. `identify` gives rows' identities, at once if they have cards."""

    def __init__(
        self, record: Record, lock: RLock, identify: Callable[[Iterable[int]], Mapping[int, Identity]]
    ) -> None:
        super().__init__(record, lock)
        self.identify = identify
        self.classes: dict[str, Class] = {}
        self.counts = Counter[str]()
        self._take_labels()
        self.take_classes()

    def update(self, changes: Mapping[int, str | None], groups: Groups | None = None) -> None:
        record, new = self.record, {row: name for row, name in changes.items() if name is not None}
        identities = self.identify([row for row in new if row not in record.identities])
        with self.lock:
            only_adds = table.is_written(record) and all(
                new.get(row) and row not in record.standing for row in changes
            )
            record.identify(identities)
            record.withdraw(PAGE, [row for row in changes if row not in new and self._is_from_page(row)])
            record.give(PAGE, dict(zip(new, record.as_classes(new.values()), strict=True)), groups)
            table.save(record, added=list(new) if only_adds else ())
            self.take_classes()
            if only_adds and not any((groups or {}).values()):
                added = {row: record.name_of(row) for row in new}
                self.labels, self.counts = self.labels | added, self.counts + Counter(added.values())
            else:
                self._take_labels()

    def add_class(self, name: str) -> None:
        if name not in self.classes:
            self._edit(lambda: self.record.keys_for(self.record.as_classes([name]), by_old_names=False))

    def recolour(self, name: str, colour: str) -> None:
        self._edit(lambda: self.record.recolour(name, colour))

    def rename(self, old: str, new: str) -> None:
        """Rename a class. If another class is called `new`, the two are merged."""
        with self.lock:
            self._edit(lambda: self.record.rename(old, new))
            self._take_labels()

    def remember_shown(self, columns: Sequence[str]) -> None:
        """Store the shown columns, so that a later session needs no --show."""
        if list(columns) != self.record.shown:
            self._edit(lambda: self.record.stage("shown", columns=list(columns)))

    def take_classes(self) -> None:
        """Bring `classes` and `colours` up to date with the record. They too are replaced whole."""
        with self.lock:
            classes = {as_text(entry.name): entry for _, entry in sorted(self.record.classes.items())}
            if not classes or classes != self.classes:
                self.classes, self.colours = classes, {name: classes[name].colour for name in classes}

    def page_answer(self, row: int) -> str | None:
        return self.labels.get(row, TAKEN_BACK) if self._is_from_page(row) else None

    def removal(self, row: int) -> str | None:
        """Return the answer that removes the row's label, and any that a file gave it."""
        with self.lock:
            sources = self.record.sources
            others = any(row in sources[name].labels for name in sources.keys() - {PAGE})
        return TAKEN_BACK if others else None

    def _edit(self, edit: Callable[[], object]) -> None:
        with self.lock:
            edit()
            table.save(self.record)
            self.take_classes()

    def _take_labels(self) -> None:
        standing = self.record.standing.items()
        self.groups = {row: label.group for row, label in standing if label.group and label.key}
        self.labels = self.record.names()
        self.counts = Counter(self.labels.values())

    def _is_from_page(self, row: int) -> bool:
        return row in self.record.standing and self.record.standing[row].source == PAGE


class AuditSheet(Sheet):
    """The answers of one audit, whose drawn rows are the keys of `tags`.

    They are also written to `file`, if there is one, for `--truth`.
    """

    def __init__(
        self, record: Record, lock: RLock, name: str, tags: dict[int, str], file: str | None
    ) -> None:
        super().__init__(record, lock)
        self.name, self.tags, self.file = name, tags, file
        truth = audits.truth_of(record, name)
        self.labels = dict(zip(truth.rows.tolist(), np.asarray(truth.names).tolist(), strict=True))

    def update(self, changes: Mapping[int, str | None], groups: Groups | None = None) -> None:
        assert not any((groups or {}).values()), "an audit's rows are judged one by one"
        labels = {row: name for row, name in {**self.labels, **changes}.items() if name is not None}
        if self.file:  # First, as the record later takes in whatever the file has and it lacks.
            lines = [[row, as_cell(labels.get(row, "")), tag] for row, tag in self.tags.items()]
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
            files.write(self.file, (AUDIT_HEADER + text.getvalue()).encode())
        with self.lock:
            answers = {row: name and self.record.as_classes([name])[0] for row, name in changes.items()}
            audits.note_answers(self.record, self.name, answers)
            self.record.save()
        self.labels = labels

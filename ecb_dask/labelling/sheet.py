"""What the page writes its answers to: the run's labels, or one audit. Each is saved before it returns."""

import csv
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from threading import RLock

import numpy as np

from ecb_dask.errors import InputError
from ecb_dask.io.labels.tables import CELL_ERRORS
from ecb_dask.io.results.export import as_cell
from ecb_dask.io.values import as_text
from ecb_dask.workflow import files
from ecb_dask.workflow.record import audits, table
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import PAGE, Identity

AUDIT_HEADER = "\ufeffrow,label,audit\n"


class Sheet(ABC):
    """`labels` is replaced and never changed in place, so another thread may read it at any time."""

    labels: dict[int, str]

    def __init__(self, record: Record, lock: RLock) -> None:
        self.record, self.lock = record, lock

    @abstractmethod
    def update(self, changes: Mapping[int, str | None]) -> None:
        """None erases the page's answer. If it raises, nothing has changed."""

    def as_read_back(self, name: str) -> str:
        """What a new class will be called, such as 1 for 1.0."""
        text = " ".join(name.split())
        if text in CELL_ERRORS or (value := self.record.as_classes([text])[0]) is None:
            raise InputError(f"In a table, “{name}” means no label; choose another name.")
        return as_text(value)

    def own_answer(self, row: int) -> str | None:
        """What `update` would take to put the row back as it is now."""
        return self.labels.get(row)


class LabelSheet(Sheet):
    """`identify` gives the identities of rows, at once if their cards have been made."""

    def __init__(
        self, record: Record, lock: RLock, identify: Callable[[Iterable[int]], Mapping[int, Identity]]
    ) -> None:
        super().__init__(record, lock)
        self.identify, self.labels = identify, record.names()

    def update(self, changes: Mapping[int, str | None]) -> None:
        record, given = self.record, {row: name for row, name in changes.items() if name is not None}
        identities = self.identify(given.keys() - record.identities.keys())
        with self.lock:
            only_adds = table.is_written(record) and all(
                row in given and row not in self.labels for row in changes
            )
            record.identify(identities)
            record.withdraw(PAGE, [row for row in changes if row not in given and self._is_ours(row)])
            record.give(PAGE, dict(zip(given, record.as_classes(given.values()), strict=True)))
            table.save(record, added=list(given) if only_adds else ())
            if only_adds:
                self.labels = self.labels | {row: record.name_of(row) for row in given}
            else:
                self.labels = record.names()

    def own_answer(self, row: int) -> str | None:
        return self.labels.get(row) if self._is_ours(row) else None

    def _is_ours(self, row: int) -> bool:
        return row in self.record.standing and self.record.standing[row].source == PAGE


class AuditSheet(Sheet):
    """`tags` has the drawn rows. The audit's file, if it has one here, is for `--truth`."""

    def __init__(
        self, record: Record, lock: RLock, name: str, tags: dict[int, str], file: str | None
    ) -> None:
        super().__init__(record, lock)
        self.name, self.tags, self.file = name, tags, file
        truth = audits.truth_of(record, name)
        self.labels = dict(zip(truth.rows.tolist(), np.asarray(truth.names).tolist(), strict=True))

    def update(self, changes: Mapping[int, str | None]) -> None:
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

"""A table of labels that is on the disk before a change to it returns."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ecb_dask.errors import InputError
from ecb_dask.io.labels.classes import UNLABELLED
from ecb_dask.io.labels.tables import read_table
from ecb_dask.io.results.export import as_cell
from ecb_dask.io.values import as_text


class LabelSheet:
    """`row,label`, and a column named `note`: a label's group, or an audit's design.

    `labels` is replaced and never changed in place, so another thread may read it at any time.
    """

    def __init__(self, path: Path, note: str, n_rows: int, unlabelled: Sequence[str] | None = None) -> None:
        self.path, self.note, self.n_rows, self.unlabelled = path, note, n_rows, unlabelled
        self.labels: dict[int, str] = {}
        self.notes: dict[int, str] = {}
        if path.exists():
            table = read_table(str(path), n_rows, unlabelled=unlabelled or UNLABELLED)
            rows, notes = table.keys.tolist(), table.audit if note == "audit" else table.groups
            given = zip(rows, table.values, strict=True)
            self.labels = {row: as_text(value) for row, value in given if value is not None}
            if notes is not None:
                self.notes = {row: text for row, text in zip(rows, notes, strict=True) if text}

    def update(self, changes: Mapping[int, str | None]) -> None:
        """None takes a label back. If the write fails, nothing has changed."""
        labels = {row: name for row, name in {**self.labels, **changes}.items() if name is not None}
        draft = self.path.with_name(f".{self.path.name}.partial")
        with draft.open("w", encoding="utf-8-sig", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["row", "label", self.note] if self.notes else ["row", "label"])
            for row in {**self.notes, **labels}:
                note = [as_cell(self.notes.get(row, ""))] if self.notes else []
                table.writerow([row, as_cell(labels.get(row, "")), *note])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        self.labels = labels

    def as_read_back(self, name: str) -> str:
        """What a new class will be called once it has been saved and read, such as 1 for 1.0."""
        with TemporaryDirectory() as folder:
            path = Path(folder, self.path.name)
            LabelSheet(path, self.note, 1).update({0: " ".join(name.split())})
            try:
                return LabelSheet(path, self.note, 1, self.unlabelled).labels[0]
            except (InputError, KeyError):
                raise InputError(f"In a table, “{name}” means no label; choose another name.") from None

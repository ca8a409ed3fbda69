"""Keeps audits in the record: the drawn rows, their true labels, and the file that they are filled in."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ecb_dask.io.values import as_text
from ecb_dask.review.audit.audits import Truth
from ecb_dask.review.audit.tags import is_tag, read_tags
from ecb_dask.workflow.record.record import Record


def note_draw(record: Record, tags: Mapping[int, str], ids: Sequence[Any] | None, file: str | None) -> str:
    """Record a draw, and return its name.

    A `file` inside the run gets a relative path, as runs are copied.
    """
    rows, cells = list(tags), [tag.strip() for tag in tags.values()]
    name = read_tags(np.array(cells, object), np.array(rows), file or "the audit")[0].name
    file = file and file.removeprefix(f"{record.folder}/")
    known = record.audits.get(name)
    if known is None or not tags.keys() <= known.tags.keys() or file not in (None, known.file):
        texts = [None] * len(rows) if ids is None else list(map(as_text, ids))
        record.stage("audit", name=name, rows=rows, tags=cells, ids=texts, file=file)
    return name


def note_answers(record: Record, name: str, answers: Mapping[int, Any]) -> None:
    """Record the true classes of some audited rows. None erases a row's."""
    known = record.audits[name].answers
    keys = dict(zip(answers, record.keys_for(answers.values()), strict=True))
    if new := {row: key for row, key in keys.items() if known.get(row) != key}:
        record.stage("answer", name=name, rows=list(new), keys=list(new.values()))


def note_truth(record: Record, truth: Truth, file: str) -> None:
    """Record a filled-in table of true labels, if it is an audit."""
    drawn = [] if truth.tags is None else [place for place, tag in enumerate(truth.tags) if is_tag(tag)]
    if truth.tags is not None and drawn:
        rows = truth.rows[drawn].tolist()
        name = note_draw(record, dict(zip(rows, truth.tags[drawn], strict=True)), None, file)
        note_answers(record, name, dict(zip(rows, record.as_classes(truth.names[drawn]), strict=True)))


def save_if_writable(record: Record) -> None:
    """Save the record if its folder allows, so that someone else's run can be audited too."""
    with suppress(OSError):
        record.save()


def file_of(record: Record, name: str) -> str | None:
    """Return the path of the file that an audit was written to, or None."""
    file = record.audits[name].file
    return file if file is None or "://" in file else os.path.join(record.folder, file)


def truth_of(record: Record, name: str) -> Truth:
    """Return the true labels that the record has for an audit."""
    audit = record.audits[name]
    names = [as_text(record.classes[key].name) for key in audit.answers.values()]
    tags = [audit.tags[row] for row in audit.answers]
    rows = np.array(list(audit.answers), np.int64)
    return Truth("the run's audit", rows, np.array(names, object), np.array(tags, object))

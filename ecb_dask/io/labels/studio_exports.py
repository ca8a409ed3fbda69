"""Reads Label Studio's exports. Its JSON has a record a task; JSON-MIN and CSV have one an annotation."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers.json_lines import Record
from ecb_dask.io.labels.classes import SEVERAL_LABELS
from ecb_dask.io.values import as_text, folded, some, warn

Records = list[tuple[int, Record]]

DATA_ID = (
    "data_id"  # `ecb suggest` repeats the id here, since JSON-MIN overwrites `id` with the task's number
)
TASK_KEYS = {"annotations", "completions", "predictions"}
SKIP_MARKS = ("was_cancelled", "skipped")


def is_task(record: Record) -> bool:
    """Tell whether a record is a task of the full JSON. Before any annotation, it may have only its data."""
    is_marked = len(record) == 1 or not TASK_KEYS.isdisjoint(record)
    return is_marked and isinstance(record.get("data"), dict)


def is_flat(names: Collection[str]) -> bool:
    """Tell by a table's column names whether it is a JSON-MIN or CSV export."""
    return "annotation_id" in names and "annotator" in names


def from_tasks(location: str, tasks: Records, roles: Mapping[str, str]) -> Records:
    """Turn tasks into plain records with a label.

    Only a submitted annotation is a label: no prediction, no draft, and nothing in the task's data.
    """
    results = [_results(task) for _, task in tasks]
    control = _control(location, [result for of_task in results for result in of_task], roles)
    column = control if roles.get(folded(control)) == "label" else "label"
    records = []
    for (number, task), of_task in zip(tasks, results, strict=True):
        data = {key: cell for key, cell in task["data"].items() if roles.get(folded(key)) != "label"}
        choices = [
            name for r in of_task if r["from_name"] == control for name in r["value"].get("choices", [])
        ]
        records.append((number, data | {column: choices}))
    return _with_one_label(location, records, column, roles)


def from_flat(location: str, annotations: Records, roles: Mapping[str, str], keeps_id: bool) -> Records:
    """Turn the annotations of JSON-MIN or CSV into plain records with a label.

    Their `id` is the task's own number, unless the format `keeps_id` and the task's data had one.
    """
    names = {folded(key): key for _, record in annotations for key in record}
    column = next((names[name] for name, role in roles.items() if role == "label" and name in names), None)
    if column is None:
        raise InputError(
            f"{location} has no labels under that name; annotate some tasks, or pick the name of the "
            f"interface's <Choices> from {some(list(names.values()), 12)} with --label-column."
        )
    has_key = DATA_ID in names or any(roles.get(name) in ("id", "row") for name in names.keys() - {"id"})
    may_be_tasks = all(as_text(record.get("id", 0)).strip().isdecimal() for _, record in annotations)
    if not has_key and (may_be_tasks or not keeps_id):
        raise InputError(
            f"The ids in {location} may be Label Studio's own; export as JSON, not as JSON-MIN or CSV."
        )
    records = []
    for number, annotation in annotations:
        record = {
            key: cell for key, cell in annotation.items() if key != "id" or not (has_key and may_be_tasks)
        }
        if DATA_ID in record:
            record["id"] = record.pop(DATA_ID)
        is_submitted = record.get("annotation_id") not in (None, "") and not _is_skipped(record)
        records.append(
            (number, record | {column: _choices(location, record.get(column)) if is_submitted else []})
        )
    return _with_one_label(location, records, column, roles)


def _is_skipped(annotation: Record) -> bool:
    return any(folded(annotation.get(mark)) in ("true", "1") for mark in SKIP_MARKS)


def _results(task: Record) -> list[Record]:
    annotations = task.get("annotations") or task.get("completions") or []  # the name before version 1.0
    return [
        result
        for annotation in annotations
        if not _is_skipped(annotation)
        for result in annotation.get("result") or []
        if "from_name" in result  # a relation has none
    ]


def _control(location: str, results: list[Record], roles: Mapping[str, str]) -> str:
    """Return the name of the interface's <Choices> that holds the class."""
    controls = {
        folded(result["from_name"]): result["from_name"]
        for result in results
        if result.get("type") == "choices"
    }
    asked = [controls[name] for name, role in roles.items() if role == "label" and name in controls]
    if results and not controls:
        raise _not_choices(location)
    if len(controls) > 1 and not asked:
        raise InputError(f"{location} answers {some(list(controls.values()))}; pick one with --label-column.")
    return next(iter([*asked, *controls.values()]), "label")


def _choices(location: str, cell: Any) -> list[Any]:
    """Return a cell's choices. One choice is written plainly, and any other result as JSON."""
    if isinstance(cell, str) and cell.startswith(('{"', '[{"')):
        cell = json.loads(cell)
    if isinstance(cell, dict) and "choices" in cell:
        return list(cell["choices"])
    if isinstance(cell, dict | list):
        raise _not_choices(location)
    return [] if cell in (None, "") else [cell]


def _not_choices(location: str) -> InputError:
    return InputError(f"The annotations in {location} are not classes of whole rows; label with <Choices>.")


def _with_one_label(location: str, records: Records, column: str, roles: Mapping[str, str]) -> Records:
    """Return the records, or refuse them if the lists in `column` give a row two labels."""
    chosen: dict[str, set[Any]] = {}
    for _, record in records:
        keys = (key for key in record if roles.get(folded(key)) in ("id", "row", "col"))
        row = ", ".join(f"{key} {record[key]}" for key in sorted(keys))
        labels = chosen.setdefault(row, set()) if row else set()
        labels.update(record[column])
        if len(labels) > 1:
            raise InputError(
                f"In {location}, the task with {row or 'no row or id'} has the labels "
                f"{some(sorted(labels, key=str))}; {SEVERAL_LABELS}."
            )
        record[column] = record[column][:1]
    if not any(record[column] for _, record in records):
        warn(f"No task in {location} has an annotation, and a prediction is no label; label some first.")
    return records

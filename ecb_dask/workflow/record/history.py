"""Makes tables of a record for a person: the labels that stand, the classes, and all that happened."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from ecb_dask.workflow.identifiers import Columns
from ecb_dask.workflow.record.journal import Journal
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import State

STEP = ("order", "time", "source", "action", "row", "id", "label", "group")


def label_table(record: Record) -> Columns:
    """Return the labels that stand, the oldest first, as a table that `--labels` reads back."""
    names, standing = record.names(), record.standing
    ids = list(map(record.id_of, names))
    groups = [standing[row].group for row in names]
    return {
        "row": list(names),
        **({"id": ids} if ids and all(ids) else {}),
        "label": list(names.values()),
        **({"group": groups} if any(groups) else {}),
        "source": [standing[row].source for row in names],
    }


def class_table(record: Record) -> Columns:
    """Return each class's key, name, colour and number of labels."""
    counts, classes = Counter(label.key for label in record.standing.values()), record.classes.values()
    return {
        "key": [class_.key for class_ in classes],
        "class": [class_.name for class_ in classes],
        "colour": [class_.colour for class_ in classes],
        "labels": [counts[class_.key] for class_ in classes],
    }


def history_table(record: Record) -> Columns:
    """Return a line for each label that was given, taken back or erased, by its row's number then."""
    state, lines = State(), list[list[Any]]()
    entries = list(Journal(record.journal.url).read())
    entries.append({"time": None, "events": record.unsaved})
    for entry in entries:
        time = entry["time"] and datetime.fromtimestamp(entry["time"], UTC).isoformat()
        steps: list[Any] = []
        for event in entry["events"]:
            steps += [(state.order + 1, time, *step) for step in _steps(state, *event)]
            state.apply(event)
        for *start, row, id, label, group in steps:  # A row's identity may be noted after its label.
            lines.append([*start, row, state.id_of(row) if id is None else id, label, group])
    return {name: [line[place] for line in lines] for place, name in enumerate(STEP)}


def _steps(state: State, event: str, facts: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    def name_of(key: int | None) -> Any:
        return None if key is None else state.classes[key].name

    if event == "label":
        for row, key, group in zip(facts["rows"], facts["keys"], facts["groups"], strict=True):
            yield facts["source"], "took back" if key is None else "labelled", row, None, name_of(key), group
    elif event == "withdraw":
        yield from ((facts["source"], "erased", row, None, None, None) for row in facts["rows"])
    elif event == "answer":
        for row, key in zip(facts["rows"], facts["keys"], strict=True):
            id, action = state.audits[facts["name"]].ids[row] or "", "erased" if key is None else "audited"
            yield f"audit {facts['name']}", action, row, id, name_of(key), None
    elif event == "merge":
        yield None, f"merged {name_of(facts['key'])} into", None, None, name_of(facts["into"]), None
    elif event == "class" and facts["key"] in state.classes and name_of(facts["key"]) != facts["name"]:
        yield None, f"renamed {name_of(facts['key'])} to", None, None, facts["name"], None

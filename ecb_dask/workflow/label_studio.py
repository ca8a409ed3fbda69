"""Writes rows to label as Label Studio's tasks, and the labelling interface that they fit."""

import json
from collections.abc import Sequence
from xml.etree import ElementTree

from ecb_dask.io.labels.studio_exports import DATA_ID
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.values import as_text
from ecb_dask.workflow.identifiers import Columns
from ecb_dask.workflow.suggest import escaped

CONTROL, OBJECT = "label", "text"  # the names of the interface's <Choices> and <Text>
MODEL = "ecb-dask"

Guess = tuple[str, float]  # a class and its confidence


def choice(name: object) -> str:
    """Return a class as the interface offers it. XML cannot hold control characters."""
    return escaped(as_text(name))


def guesses_at(predictions: Predictions, rows: Sequence[int]) -> list[Guess]:
    """Read the model's answer and its confidence for some rows."""
    answers = ([predictions.read(name, row, row + 1)[0] for name in ("label", "confidence")] for row in rows)
    return [(choice(predictions.classes[code]), float(confidence)) for code, confidence in answers]


def as_tasks(table: Columns, contents: Sequence[str], guesses: Sequence[Guess] | None) -> str:
    """Return the tasks as JSON. Each has the table's columns, and a text made of the `contents` columns."""
    tasks = []
    for place in range(len(table["row"])):
        data = {name: cells[place] for name, cells in table.items() if name != "label"}
        if "id" in data:  # A browser rounds long numbers.
            data["id"] = data[DATA_ID] = as_text(data["id"])
        parts = {name: data[name] for name in contents or ["id" if "id" in data else "row"]}
        lines = [f"{name}: {cell}" if len(contents) != 1 else cell for name, cell in parts.items()]
        predictions = {} if guesses is None else {"predictions": [_prediction(*guesses[place])]}
        tasks.append({"data": data | {OBJECT: "\n".join(lines)}, **predictions})
    return json.dumps(tasks, indent=1, default=str) + "\n"


def interface(classes: Sequence[object]) -> str:
    """Return the XML of an interface that shows a task's text and offers the classes."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Text", name=OBJECT, value=f"${OBJECT}")
    choices = ElementTree.SubElement(view, "Choices", name=CONTROL, toName=OBJECT, choice="single")
    for name in classes:
        ElementTree.SubElement(choices, "Choice", value=choice(name))
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"


def _prediction(name: str, confidence: float) -> dict[str, object]:
    result = {"from_name": CONTROL, "to_name": OBJECT, "type": "choices", "value": {"choices": [name]}}
    return {"model_version": MODEL, "score": round(confidence, 4), "result": [result]}

"""Label tables in JSON: a list of objects, or an object a line."""

import json
from collections.abc import Iterator, Mapping

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers.json_lines import Record, open_json, read_records
from ecb_dask.io.data.readers.sheet import Line
from ecb_dask.io.labels import studio_exports
from ecb_dask.io.labels.classes import SEVERAL_LABELS
from ecb_dask.io.values import folded, some


def json_table(
    location: str, roles: Mapping[str, str], encoding: str | None
) -> tuple[list[str], Iterator[Line]]:
    """Return a JSON table's header and lines. The objects of a list are numbered as if each had a line."""
    records = _records(location, encoding)
    if not records:
        raise InputError(f"{location} is empty; check that it was written whole.")
    if all(studio_exports.is_task(record) for _, record in records):
        records = studio_exports.from_tasks(location, records, roles)
    elif studio_exports.is_flat(records[0][1]):
        records = studio_exports.from_flat(location, records, roles, keeps_id=False)
    return as_table(location, records, roles)


def as_table(
    location: str, records: list[tuple[int, Record]], roles: Mapping[str, str]
) -> tuple[list[str], Iterator[Line]]:
    """Turn numbered JSON objects into a header and lines. An object with several labels is refused."""
    header = list(dict.fromkeys(key for _, record in records for key in record))
    labels = [key for name, role in roles.items() for key in header if (role, name) == ("label", folded(key))]
    for number, record in records if labels else ():
        label = record.get(labels[0])
        if isinstance(label, list) and len(label) < 2:  # as doccano writes one label, or none
            label = record[labels[0]] = next(iter(label), None)
        if isinstance(label, list | dict):
            raise InputError(f"Record {number} of {location} has {some([label])}; {SEVERAL_LABELS}.")
    return header, ((number, [record.get(key) for key in header]) for number, record in records)


def _records(location: str, encoding: str | None) -> list[tuple[int, Record]]:
    with open_json(location, encoding) as file:
        text = file.read().lstrip()
    if not text.startswith("["):
        return list(read_records(location, encoding))
    objects = json.loads(text)
    if not all(isinstance(entry, dict) for entry in objects):
        raise InputError(f'{location} is no list of objects; write each label as {{"id": 7, "label": "a"}}.')
    return list(enumerate(objects, 1))

"""Keeps a record's labels on their rows when the data changes, or refuses the data."""

from contextlib import suppress
from typing import Any

from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset, open_data
from ecb_dask.io.locations import digest
from ecb_dask.workflow.record.identities import find_rows, identities_at, rows_with_checksums
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.same_data import is_small

AFRESH = "add --fresh to start the folder anew, which keeps its labels aside"


def follow(record: Record, dataset: Dataset, executor: Executor) -> bool:
    """Renumber the record's rows for the data as it is now, and tell whether any has moved.

    A row that cannot be found gets a negative number, so that the label files may still take its label
    back before `check_placed` refuses it.
    """
    before, now = record.data, data_version(dataset)
    known = {row: record.identities[row] for row in record.standing if row in record.identities}
    moved = False
    if known and (before != now or now["fingerprint"] is None or is_small(dataset.rows)):
        as_before = read_as_before(before, dataset, record.inputs.get("encoding"))
        found = find_rows(known, as_before, executor)
        identities = identities_at(found.values(), dataset, executor)
        if before["names"] == now["names"]:
            changed = [row for row in found if known[row].checksum not in (None, identities[found[row]][1])]
            if len(changed) == len(found) and before["path"] != now["path"]:
                raise other_data(record.folder, before["path"], dataset.path)
            _check_ids(record, dataset, changed, executor)
        elif not found:
            raise other_data(record.folder, before["path"], dataset.path)
        lost = [row for row in record.standing if row not in found]
        found |= {row: -1 - place for place, row in enumerate(lost)}
        if moved := any(row != new for row, new in found.items()):
            record.stage("move", old=list(found), new=list(found.values()))
        record.identify(identities)
    if before != now:
        record.stage("data", data=now)
    return moved


def check_placed(record: Record, dataset: Dataset) -> None:
    """Refuse the data if a row that still has a label could not be found in it."""
    lost = [row for row, label in record.standing.items() if row < 0 and label.key is not None]
    if lost:
        id, source = record.identities[lost[0]].id, record.standing[lost[0]].source
        cause = (
            f"the id {id!r} is gone or repeated" if id else "a row has changed, is gone, or has an equal twin"
        )
        raise InputError(
            f"{len(lost):,} of the labels in {record.folder} cannot be placed in {dataset.path}: {cause}"
            f" (labelled by {source}); put the data back, choose a new --out, or {AFRESH}"
        )


def identify_new_rows(record: Record, dataset: Dataset, executor: Executor) -> None:
    """Record the id and checksum of every labelled row that has none yet."""
    record.identify(identities_at(record.standing.keys() - record.identities.keys(), dataset, executor))


def other_data(folder: str, ours: str, given: str) -> InputError:
    return InputError(
        f"the labels in {folder} are for {ours}, whose rows are not in {given}; give that data, choose a"
        f" new --out, or {AFRESH}"
    )


def data_version(dataset: Dataset) -> dict[str, Any]:
    """Describe the data, so that it can be read again as it was when the rows' identities were taken."""
    return {
        "path": dataset.path,
        "fingerprint": dataset.rows.fingerprint,
        "features": list(dataset.features or (dataset.encoding.names if dataset.encoding else ())),
        "names": digest([dataset.features, dataset.rows.feature_names]),
        "id": dataset.id,
    }


def read_as_before(before: dict[str, Any], dataset: Dataset, encoding: str | None) -> Dataset:
    """Open the data with an earlier version's features and ids, as choosing others changes no row."""
    now = data_version(dataset)
    if before["features"] != now["features"] or before["id"] not in (None, now["id"]):
        for features, id in (before["features"], before["id"]), (before["features"], None):
            with suppress(InputError):
                return open_data(dataset.path, features, id, encoding)
    return dataset


def _check_ids(record: Record, dataset: Dataset, changed: list[int], executor: Executor) -> None:
    """Refuse data whose ids were numbered anew.

    The `changed` rows were found by their ids, but have other values. If most of their old values are now on
    other rows, the ids have moved.
    """
    if 2 * len(changed) > len(record.standing):
        elsewhere = rows_with_checksums(
            (record.identities[row][1] for row in changed), dataset.rows, executor
        )
        if 2 * len(elsewhere) > len(changed):
            raise InputError(
                f"the labelled rows of {dataset.path} have other ids than before, as if numbered"
                f" anew; restore the ids, or {AFRESH}"
            )

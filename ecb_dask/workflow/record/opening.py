"""Opens a folder's record, or starts a new one for `--fresh` and keeps the old one beside it."""

import warnings
from contextlib import suppress
from itertools import count

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.locations import content_of, exists
from ecb_dask.workflow import files, migration
from ecb_dask.workflow.folder import RECORD, SUMMARY, TABLE, RunFolder
from ecb_dask.workflow.record import table
from ecb_dask.workflow.record.journal import Damaged
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.run import PredictFolder, Run


def stored_record(folder: RunFolder, data: str | None = None) -> Record:
    """Read the folder's record, or make one from an earlier release's files, which is not saved yet.

    `data` is where the command at hand says that the data is.
    """
    if isinstance(folder, PredictFolder):
        return Record(folder.record_folder)
    fitted_on = _fitted_order(folder)  # read first, since a fit saves the record before its result
    record, run = Record(folder.url), None
    if 0 < record.order < fitted_on:
        raise Damaged(record.journal.url, "is older than the result, or cut short")
    if not record.order:
        with suppress(InputError):  # A damaged result is no reason to refuse the fit that mends it.
            if exists(folder.current(SUMMARY)) and (opened := Run(folder.url)).model is not None:
                run = opened
        # The warnings were shown when the files were first read.
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            migration.make_record(record, run, data)
    return record


def fresh_record(folder: RunFolder) -> Record:
    """Return an empty record, which takes the place of the folder's once it is saved."""
    record = Record(folder.url, read=False)
    record.stage("start", order=_fitted_order(folder))
    with suppress(InputError):  # The old one may be damaged.
        old = stored_record(folder)
        if old.table and not table.is_edited(old):
            record.stage("table", checksum=old.table.checksum, header=old.table.header)
    return record


def keep_aside(folder: RunFolder) -> str | None:
    """Copy the folder's record, and its labels as a table, to a new folder inside it, which is returned."""
    kept = {RECORD: content_of(f"{folder.url}/{RECORD}")}
    with suppress(InputError):
        if (old := stored_record(folder)).names():
            kept[TABLE] = table.render(old)
    if not any(kept.values()):
        return None
    aside = next(path for n in count(1) if not exists(path := f"{folder.url}/earlier-{n:03}"))
    for name, content in kept.items():
        if content:
            files.write(f"{aside}/{name}", content)
    return aside


def _fitted_order(folder: RunFolder) -> int:
    """Return how many events the record had when the folder's result was fitted."""
    try:
        return int(Run(folder.url).summary["record"]["order"])
    except (InputError, KeyError):
        return 0

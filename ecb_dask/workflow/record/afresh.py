"""`--fresh`: a folder gets a new record, and the old one is kept beside it."""

from contextlib import suppress
from itertools import count

from ecb_dask.errors import InputError
from ecb_dask.io.locations import exists
from ecb_dask.io.results.checksums import content_of
from ecb_dask.workflow import files
from ecb_dask.workflow.folder import RECORD, TABLE, RunFolder
from ecb_dask.workflow.record import table
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.release import fitted_order, stored_record


def fresh_record(folder: RunFolder) -> Record:
    record = Record(folder.url, read=False)
    record.stage("start", order=fitted_order(folder))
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

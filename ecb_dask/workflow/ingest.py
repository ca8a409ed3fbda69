"""`ecb ingest`: who may write a store."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import zarr

from ecb_dask.errors import InputError
from ecb_dask.io.data.ingest import begin, key_of
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import remove
from ecb_dask.io.stores import INGESTED, zarr_store
from ecb_dask.workflow import files
from ecb_dask.workflow.lock import locked

LOCK = ".ecb-ingest"


@contextmanager
def claim(out: str, dataset: Dataset) -> Iterator[bool]:
    """Lock the store and begin it, in place of nothing or of an unfinished one.

    Gives False, and writes nothing, if the store holds this data already.
    """
    with ExitStack() as stack:
        with files.writing(out):
            # The first look leaves no lock in a folder that is not ours; only the second can be relied on.
            if needed := _is_needed(out, dataset):
                stack.enter_context(locked(f"{out}/{LOCK}", out))
                stack.callback(remove, f"{out}/{LOCK}")
                needed = _is_needed(out, dataset)
            if needed:
                # The group's own file goes last, so that a kill leaves a store that is known to be ours.
                for name in sorted(set(files.names_in(out)) - {LOCK}, key="zarr.json".__eq__):
                    remove(f"{out}/{name}")
                begin(out, dataset)
        yield needed


def _is_needed(out: str, dataset: Dataset) -> bool:
    found: dict[str, Any] = {}
    names = set(files.names_in(out)) - {LOCK}
    with suppress(OSError, ValueError):
        found = dict(zarr.open_group(zarr_store(out), mode="r").attrs)
    if found.get("complete") and found.get("key") == key_of(dataset):
        return False
    if names and (found.get("format") != INGESTED or found.get("complete")):
        raise InputError(f"{out} holds other data; choose a new --out.")
    return True

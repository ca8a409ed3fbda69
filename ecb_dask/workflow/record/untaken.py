"""Notes the label files of a fit while it runs, so that a stopped fit's labels are never dropped unsaid.

The record takes a fit's labels only with its result, since the fit may yet refuse them.
"""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import content_of, remove
from ecb_dask.io.values import warn
from ecb_dask.workflow import files
from ecb_dask.workflow.folder import UNTAKEN
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.sources import source_name

FORMAT_VERSION = 1


@contextmanager
def taking_labels(record: Record, specs: Sequence[str], dataset: Dataset) -> Iterator[None]:
    """Keep a note of the `specs` that change the record, until the body has saved it or refused them."""
    folder, named = record.folder, [source_name(spec, dataset) for spec in specs]
    changing = {facts["source"] for event, facts in record.unsaved if event in ("label", "withdraw")}
    earlier = _read(folder)
    left = [] if record.replaces else [name for name in earlier if name not in named]
    _write(folder, earlier + [name for name in named if name in changing and name not in earlier])
    try:
        yield
    except InputError:
        _write(folder, earlier)
        raise
    _write(folder, left)
    warn_of_untaken(folder)


def warn_of_untaken(folder: str) -> None:
    """Warn of any labels that were given to a fit which has not finished."""
    if names := _read(folder):
        warn(
            f"The run has NOT taken the labels in {', '.join(names)}, as their fit did not finish. Unless it"
            f" is still running, fit again with --labels {shlex.join(names)}, or delete {folder}/{UNTAKEN} to"
            " do without them."
        )


def _read(folder: str) -> list[str]:
    if (content := content_of(f"{folder}/{UNTAKEN}")) is None:
        return []
    with suppress(ValueError, KeyError, TypeError):
        return list(json.loads(content)["labels"])
    raise InputError(f"{folder}/{UNTAKEN} is damaged; delete it, and give the last fit's --labels again")


def _write(folder: str, names: list[str]) -> None:
    path = f"{folder}/{UNTAKEN}"
    if names:
        files.write(path, json.dumps({"format_version": FORMAT_VERSION, "labels": names}).encode())
    else:
        remove(path)

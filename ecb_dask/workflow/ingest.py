"""Locks the store that `ecb ingest` writes, and makes the vectors for its `--embed`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import zarr

from ecb_dask.algorithms.stages import Stages
from ecb_dask.encoders.encoder import model_name
from ecb_dask.errors import InputError
from ecb_dask.io.data.encoding import ColumnEncoding, Encoding
from ecb_dask.io.data.ingest import VECTORS, begin
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import digest, remove
from ecb_dask.io.stores import INGESTED, zarr_store
from ecb_dask.workflow import embedding, files
from ecb_dask.workflow.lock import locked

LOCK = ".ecb-ingest"


@contextmanager
def claim(out: str, dataset: Dataset, embed_model: str | None = None) -> Iterator[bool]:
    """Lock the store and begin it, in place of nothing or of an unfinished one.

    Yield False, and write nothing, if the store holds this data already.
    """
    key = digest([dataset.rows.fingerprint, dataset.id, *filter(None, [model_name(embed_model)])])
    with ExitStack() as stack:
        with files.writing(out):
            # The first look leaves no lock in a folder that is not ours; only the second can be relied on.
            if needed := _is_needed(out, key):
                stack.enter_context(locked(f"{out}/{LOCK}", out))
                stack.callback(remove, f"{out}/{LOCK}")
                needed = _is_needed(out, key)
            if needed:
                # The vectors of a stopped attempt stay, as each block of them is checked before it is used.
                # The group's own file goes last, so that a kill leaves a store that is known to be ours.
                spared = {LOCK, VECTORS} if dataset.embed else {LOCK}
                for name in sorted(set(files.names_in(out)) - spared, key="zarr.json".__eq__):
                    remove(f"{out}/{name}")
                begin(out, key)
        yield needed


def with_vectors(dataset: Dataset, out: str, embed_model: str | None, stages: Stages) -> Dataset:
    """Embed the data. The vectors are one column, named after their model, so a run refuses another's."""
    done = embedding.embed(dataset, f"{out}/{VECTORS}", embed_model, stages)
    name = f"vectors of {os.path.basename(done.encoder.model)}"
    encoding = Encoding((ColumnEncoding(name, length=done.rows.n_features),))
    return replace(dataset, rows=done.rows, encoding=encoding, embed=None)


def _is_needed(out: str, key: str) -> bool:
    found: dict[str, Any] = {}
    names = set(files.names_in(out)) - {LOCK}
    with suppress(OSError, ValueError):
        found = dict(zarr.open_group(zarr_store(out), mode="r").attrs)
    if found.get("complete") and found.get("key") == key:
        return False
    if names and (found.get("format") != INGESTED or found.get("complete")):
        raise InputError(f"{out} holds other data; choose a new --out.")
    return True

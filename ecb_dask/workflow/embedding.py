"""`--embed`: the vectors of a run's texts or pictures, which are kept in its folder."""

import posixpath
import re
from dataclasses import asdict
from typing import Any

from ecb_dask.algorithms.stages import Stages
from ecb_dask.encoders.encoder import Encoder
from ecb_dask.encoders.store import Embedded, embed_column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.locations import filesystem

EMBEDDINGS = "embeddings.zarr"


def root_of(dataset: Dataset) -> str:
    """Return the folder that the paths of pictures start from: the data's own, or that of its file."""
    fs, path = filesystem(dataset.path)
    return dataset.path if fs.isdir(path) else posixpath.dirname(re.split(r"[*?]", dataset.path)[0])


def embed(
    dataset: Dataset, folder: str, model: Encoder | str | None, stages: Stages, with_texts: bool = False
) -> Embedded:
    """Embed the rows that `folder` does not have yet. `with_texts` says that class names will follow."""
    assert dataset.embed is not None
    with stages.stage("embed") as record:
        column, store = dataset.columns[dataset.embed], f"{folder}/{EMBEDDINGS}"
        done = embed_column(column, store, stages.executor, model, root_of(dataset), dataset.ids, with_texts)
        record.reused = done.reused
    return done


def describe(dataset: Dataset, done: Embedded) -> dict[str, Any]:
    """Return what a summary's inputs say of the embedding."""
    return {"column": dataset.embed, "encoder": asdict(done.encoder), "vectors": done.rows.fingerprint}


def encoder_of(summary: dict[str, Any]) -> Encoder:
    """Return the model that embedded a run's rows."""
    return Encoder.from_dict(summary["inputs"]["embed"]["encoder"])

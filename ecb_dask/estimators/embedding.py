"""`ecb_dask.embed`: texts or pictures in memory, as vectors."""

import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, task
from ecb_dask.encoders.block import Skipped
from ecb_dask.encoders.encoder import Encoder, as_cells
from ecb_dask.encoders.store import report_skipped
from ecb_dask.errors import InputError
from ecb_dask.estimators.progress import live_progress
from ecb_dask.io.data.columns import masked
from ecb_dask.kernels.arrays import Array


def embed(texts_or_image_paths: Iterable[Any], model: str | os.PathLike[str] | None = None) -> Array:
    """Turn texts or pictures into vectors that `ECBClassifier` can fit.

    It needs the extra `embed`. The work runs on the current Dask client's workers, or else on every core.

    Parameters
    ----------
    texts_or_image_paths : list, array or Series
        Texts, or the paths or URLs of pictures. They are taken for pictures if most of them end as a
        picture's name does, such as in `.jpg`, or if the model takes pictures alone. A text that is longer
        than the model's limit, about 200 words for the default, is cut there.
    model : str or path, optional
        A model that sentence-transformers can load: its name on the Hugging Face hub, or its folder. No code
        that comes with a model is run. The defaults are `sentence-transformers/all-MiniLM-L6-v2`, which is
        for English, and `facebook/dinov2-small`. To compare pictures with the names of classes, embed both
        with a model of both kinds, such as `google/siglip-base-patch16-224`.

    Returns
    -------
    ndarray of float32, of shape (n_rows, n_features)
        Each row has length 1. That of an empty text, or of an absent or damaged picture, is all NaN, and a
        warning names it.
    """
    given = texts_or_image_paths
    if isinstance(given, str | bytes | os.PathLike) or getattr(given, "ndim", 1) != 1:
        raise InputError("embed takes one column of texts or paths; put a single one in a list.")
    values = pd.Series(list(given), dtype=object)
    if odd := [value for value in values.dropna() if not isinstance(value, str | bytes | os.PathLike)]:
        raise InputError(
            f"embed takes texts or paths of pictures, but one value is a {type(odd[0]).__name__}."
        )
    cells = as_cells(masked(values))
    if not any(cells):
        raise InputError("There is nothing to embed; give texts, or paths of pictures.")
    executor = Executor.choose(in_memory=False)
    with (
        live_progress(sys.stderr.isatty() or None, executor.client) as progress,
        Stages(executor, progress=progress).stage("embed"),
    ):
        encoder = Encoder.choose(cells, model)
        step = encoder.block_rows(len(cells))
        starts = range(0, len(cells), step)
        blocks = [task("embed", encoder.encode, cells[start : start + step], os.getcwd()) for start in starts]
        vectors = np.concatenate(executor.compute(blocks, watch=blocks))
    report_skipped([Skipped.among(vectors, cells, 0)], len(cells), encoder)
    return vectors

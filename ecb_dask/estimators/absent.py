"""New data that lacks some of the fitted columns, for a model that fills missing cells."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from ecb_dask.blocks import Rows
from ecb_dask.errors import InputWarning
from ecb_dask.io.data.encoding import AbsentColumns, Encoding
from ecb_dask.io.data.readers import Dataset
from ecb_dask.kernels.arrays import Array, Matrix

Opened = TypeVar("Opened", Rows, Dataset)


def with_fitted_columns(estimator: Any, read: Callable[[Encoding | None], Opened]) -> Opened:
    """`read(encoding)` opens the data. With `missing="impute"`, absent columns become missing cells."""
    like = estimator.encoding_
    try:
        return read(like)
    except AbsentColumns as absent:
        is_present = _are_present(like, absent.names)
        if getattr(estimator, "missing", None) != "impute" or not any(is_present):
            raise
        fact = str(absent).rpartition("; ")[0]
    found = read(Encoding(tuple(compress(like.columns, is_present))))
    warnings.warn(f"{fact}; they are filled as missing cells are.", InputWarning, stacklevel=2)
    present = np.repeat(is_present, [span.width for span in like.kinds])
    if isinstance(found, Rows):
        return _widened(found, like, present)
    return replace(found, rows=_widened(found.rows, like, present), encoding=like)


def _are_present(like: Encoding, absent: set[str]) -> list[bool]:
    """A table lacks columns, and a matrix lacks features."""
    return [absent.isdisjoint([column.name, *column.feature_names]) for column in like.columns]


def _widened(rows: Rows, like: Encoding, present: Array) -> Rows:
    blocks = rows.map("read", _widen, present)
    kept = {name: getattr(rows, name) for name in ("sparse", "in_memory", "fingerprint", "grid")}
    return Rows.from_chunks(
        blocks, rows.bounds, len(present), feature_names=like.feature_names, kinds=like.kinds, **kept
    )


def _widen(block: Matrix, _: int, present: Array) -> Matrix:
    gaps = np.full((block.shape[0], np.count_nonzero(~present)), np.nan, np.float32)
    joined = sp.hstack([block, sp.csr_array(gaps)], "csr") if sp.issparse(block) else np.hstack([block, gaps])
    return joined[:, np.argsort(np.argsort(~present, kind="stable"))]

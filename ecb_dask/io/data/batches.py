"""Reads each row's batch, for `batch=` and `--batch`. The workers number the batches and keep the codes."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.blocks.batch import Batch
from ecb_dask.errors import InputError
from ecb_dask.io.data.columns import BATCH_ROWS, Column, merge_bounds
from ecb_dask.io.labels.classes import factorize, vector_parts
from ecb_dask.io.limits import Limit
from ecb_dask.io.locations import digest
from ecb_dask.io.values import as_text
from ecb_dask.kernels.arrays import Array

BATCHES = Limit(1000, "distinct values", "name each row's donor, site or day, and not its id")

Numbered = tuple[Array, list[str]]  # codes, and the names that they stand for


def with_batch(rows: Rows, values: Any, executor: Executor) -> Rows:
    """Return the rows with their batches, unless `values` is None."""
    return rows if values is None else replace(rows, batch=_read_batch(values, rows.n_rows, executor))


def _read_batch(values: Any, n_rows: int, executor: Executor) -> Batch:
    """Read batches from a data set's column, a vector like `y`, or one value for all rows.

    Rows that have none make up the batch "".
    """
    if np.isscalar(values):
        name, codes_of_all = as_text(values), task("batch", np.broadcast_to, np.int16(0), n_rows)
        return Batch((name,), np.array([n_rows]), digest([name]), [codes_of_all], np.array([0, n_rows]))
    if isinstance(values, Column):
        spans, column = pairwise(merge_bounds(values.bounds(), BATCH_ROWS).tolist()), share(values, "source")
        parts = [task("batch", _read_numbered, column, *span) for span in spans]
    else:
        parts = [task("batch", _numbered, part) for part in vector_parts(values, "batch")]
    parts = executor.persist(parts) if executor.client or len(parts) == 1 else parts
    counts, checksums = zip(*executor.compute([task("batch", _survey, part) for part in parts]), strict=True)
    bounds, total = np.cumsum([0, *map(Counter.total, counts)]), sum(counts, Counter[str]())
    if bounds[-1] != n_rows:
        raise InputError(
            f"batch has {bounds[-1]:,} entries, but the data has {n_rows:,} rows; give one a row."
        )
    BATCHES.check(len(total), "The batch")
    names = tuple(sorted(total))
    codes: list[Lazy] = [task("batch", _renumbered, part, names) for part in parts]
    codes = executor.persist(codes) if executor.client or len(parts) == 1 else codes
    return Batch(names, np.array([total[name] for name in names]), digest(checksums), codes, bounds)


def _read_numbered(column: Column, start: int, stop: int) -> Numbered:
    return _numbered(column.read(start, stop))


def _numbered(values: Any) -> Numbered:
    codes, distinct = factorize(values)
    BATCHES.check(len(distinct), "The batch")
    return codes.astype(np.int16), [*map(as_text, distinct), ""]


def _survey(part: Numbered) -> tuple[Counter[str], str]:
    codes, names = part
    counts = pd.Series(np.bincount(codes % len(names), minlength=len(names))).groupby(names).sum()
    return Counter(counts[counts > 0].to_dict()), digest([codes.tobytes(), names])


def _renumbered(part: Numbered, names: tuple[str, ...]) -> Array:
    return pd.Index(names).get_indexer(part[1]).astype(np.int16)[part[0]]

"""Reads the column of `--batch`."""

from ecb_dask.blocks import Executor, Rows
from ecb_dask.io.data import batches
from ecb_dask.io.data.readers import Dataset


def with_batch(dataset: Dataset, name: str | None, executor: Executor) -> Rows:
    """Return the data's rows, with their batches if a column is named."""
    return batches.with_batch(dataset.rows, dataset.columns.get(name or ""), executor)

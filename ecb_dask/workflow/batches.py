"""Reads the column of `--batch`, and describes each batch's answers for the summary."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

from ecb_dask.blocks import Executor, Rows, share, task, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.estimators.batches import describe_batches, tally_batches
from ecb_dask.io.data.batches import read_batch
from ecb_dask.io.data.columns import Column
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.results.predictions import Predictions
from ecb_dask.io.values import some
from ecb_dask.kernels.arrays import Array


def batch_column(dataset: Dataset, name: str) -> Column:
    """Return the column that --batch names, or refuse a name that the data lacks."""
    if name not in dataset.columns:
        offered = dataset.column_names
        remedy = f"choose from {some(offered, 12)}" if offered else "give data with named columns"
        raise InputError(f"{dataset.path} has no column {name!r}; for --batch, {remedy}.")
    return dataset.columns[name]


def with_batch(dataset: Dataset, name: str | None, executor: Executor) -> Rows:
    """Return the data's rows, with their batches if a column is named."""
    if not name:
        return dataset.rows
    return replace(dataset.rows, batch=read_batch(batch_column(dataset, name), dataset.rows.n_rows, executor))


def add_batches(
    summary: dict[str, Any], name: str | None, rows: Rows, predictions: str, model: Any, executor: Executor
) -> None:
    """Describe each batch's answers in the summary, if the rows have batches. `name` is their column."""
    if rows.batch is None:
        return
    result = Predictions(predictions)
    shape, source = (len(rows.batch.names), len(result.classes)), share(result, "source")
    spans = pairwise(result.bounds.tolist())
    parts = [task("tally", _tally, source, rows.batch.codes(*span), span, shape) for span in spans]
    [tally] = executor.compute([tree_reduce("tally", sum, parts)])
    summary["inputs"] |= {"batch": name, "batch_checksum": rows.batch.checksum}
    summary["batches"] = describe_batches(rows, tally, model.batch_shifts_)


def _tally(result: Predictions, codes: Array, span: tuple[int, int], shape: tuple[int, int]) -> Array:
    return tally_batches(codes, result.read("label", *span), result.read("confidence", *span), shape)

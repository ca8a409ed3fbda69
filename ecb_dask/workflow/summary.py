"""Makes and writes `summary.json`."""

import hashlib
import json
import time
from datetime import UTC, datetime
from typing import Any

from ecb_dask.blocks import Executor
from ecb_dask.estimators.classifier import ESTIMATES
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.results.predictions import Tally
from ecb_dask.workflow import files

FORMAT_VERSION = 1


def describe_answers(
    dataset: Dataset, batch: str | None, estimator: Any, tally: Tally, start: float, executor: Executor
) -> dict[str, Any]:
    """Return what the summaries of a fit and of `ecb predict` both say of the data, the answers and the time.

    The `dataset` has the rows as the model saw them, and `batch` is the column of their batches.
    """
    rows = dataset.rows
    inputs = {"data": dataset.path, "id": dataset.id, "n_rows": rows.n_rows, "n_features": rows.n_features}
    return {
        "format_version": FORMAT_VERSION,
        "inputs": inputs | ({"batch": batch, "batch_checksum": rows.batch.checksum} if rows.batch else {}),
        **tally.summary(rows.batch, getattr(estimator, "batch_shifts_", None)),
        "started": datetime.fromtimestamp(start, UTC).isoformat(timespec="seconds"),
        "seconds": time.time() - start,
        "n_workers": 0 if executor.client is None else len(executor.client.nthreads()),
    }


def estimates(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the fit's own estimates, with None for unknown ones. An interval from 0 to 1 marks those."""
    known = {name: summary[name] for name in ESTIMATES}
    if known["error_interval"] == [0, 1]:
        return known | dict.fromkeys(["estimated_error", "error_interval", "supervised_error"])
    return known


def summary_checksum(summary: dict[str, Any]) -> str:
    """Return a checksum of a summary, without the data's path, which a user may correct."""
    covered = {name: value for name, value in summary.items() if name != "checksum"}
    covered["inputs"] = summary["inputs"] | {"data": None}
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()[:16]


def write_summary(url: str, summary: dict[str, Any]) -> None:
    """Add its checksum to a summary, and write it."""
    summary["checksum"] = summary_checksum(summary)
    files.write(url, json.dumps(summary, indent=2, allow_nan=False).encode())


def plain(summary: dict[str, Any]) -> dict[str, Any]:
    """Convert a summary to strict JSON's values, among which are no NumPy arrays and no NaN."""
    text = json.dumps(summary, default=lambda value: value.tolist())
    return json.loads(text, parse_constant=lambda _: None)

"""Makes and writes `summary.json`."""

import hashlib
import json
import math
import platform
import time
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from ecb_dask.estimators import ESTIMATES
from ecb_dask.io.locations import exists, is_url, locate
from ecb_dask.workflow import files
from ecb_dask.workflow.methods import parameters

if TYPE_CHECKING:
    from ecb_dask.algorithms.stages import Stages
    from ecb_dask.blocks import Executor
    from ecb_dask.io.results.predictions import Tally
    from ecb_dask.workflow.job import Job

FORMAT_VERSION = 1
LIBRARIES = ("ecb-dask", "dask", "distributed", "numpy", "scipy", "scikit-learn", "zarr")


def summarise(job: "Job", key: str, stages: "Stages", tally: "Tally", start: float) -> dict[str, Any]:
    """Return the summary of a finished fit that began at the time `start`."""
    from ecb_dask.review.issues import source_quality  # slow to import, and readers of a summary need none

    estimator, labels = job.estimator, job.labels
    history = getattr(estimator.model_, "history", None)
    coverage = estimator.model_.space.scaling.coverage
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "key": key,
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        "method": job.inputs.method,
        "seed": parameters(estimator).get("random_state"),
        "parameters": parameters(estimator),
        "inputs": _inputs(job),
        "record": {name: job.state[name] for name in ("order", "checksum", "kept")},
        "classes": labels.classes,
        "label_counts": np.bincount(labels.codes, minlength=labels.n_classes),
        **describe_answers(tally, start, stages.executor),
        "n_missing_cells": coverage and coverage.n_missing.sum(),
        **{name: getattr(estimator, f"{name}_", None) for name in (*ESTIMATES, "estimated_precision")},
        "sources": source_quality(estimator.model_).to_dict("records"),
        "n_estimators": getattr(estimator, "n_estimators_", 0),
        "stop_reason": getattr(history, "stop_reason", None),
        "n_linked": getattr(history, "n_linked", None),
        "pool_limit": getattr(history, "pool_limit", None),
        "stages": {name: vars(record) for name, record in stages.records.items()},
    }
    summary = _plain(summary)
    return dict(summary | estimates(summary))


def describe_answers(tally: "Tally", start: float, executor: "Executor") -> dict[str, Any]:
    """Return what the summaries of a fit and of `ecb predict` both say of their answers and their time."""
    return {
        "class_counts": tally.counts.tolist(),
        "n_unanswered": tally.unanswered,
        "n_novel": tally.novel,
        "mean_confidence": tally.mean_confidence,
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


def _inputs(job: "Job") -> dict[str, Any]:
    dataset, rows = job.dataset, job.dataset.rows
    return {
        "data": dataset.path,
        "features": dataset.features,
        "id": dataset.id,
        "encoding": job.inputs.encoding,
        "fingerprint": rows.fingerprint,
        "listing": job.listing.digest,
        "n_rows": rows.n_rows,
        "n_features": rows.n_features,
        "labels": [locate(spec) if is_url(spec) or exists(spec) else spec for spec in job.inputs.labels],
        "unlabelled": job.inputs.unlabelled,
        "n_labels": len(job.labels.rows),
        "n_corrected": job.state["n_corrected"],
    }


def _plain(value: Any) -> Any:
    """Convert a value for strict JSON, which has no NumPy values and no NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

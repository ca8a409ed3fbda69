"""Runs `ecb fit`: the estimator's stages, one pass that writes predictions, and then the publishing."""

import os
import platform
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from ecb_dask.algorithms.stages import Event, Stages, checkpoint_key
from ecb_dask.blocks import Executor, Rows
from ecb_dask.errors import InputError
from ecb_dask.estimators.storage import save
from ecb_dask.io.data.batches import with_batch
from ecb_dask.io.locations import exists, is_url, locate, remove
from ecb_dask.io.results.checksums import group_checksum
from ecb_dask.io.results.predictions import Predictions, write_predictions
from ecb_dask.review.issues import source_quality
from ecb_dask.workflow import embedding, same_data
from ecb_dask.workflow.checkpoints import CheckpointFolder
from ecb_dask.workflow.folder import DATA_KEY, MODEL, PREDICTIONS, SUMMARY, RunFolder
from ecb_dask.workflow.job import Job, parameters
from ecb_dask.workflow.record import table
from ecb_dask.workflow.record.identities import LabelledRowChecksums
from ecb_dask.workflow.record.opening import keep_aside
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.same_data import BlockChecksums, DataChanged
from ecb_dask.workflow.summary import describe_answers, estimates, plain, write_summary
from ecb_dask.workflow.weak import with_hints

LIBRARIES = ("ecb-dask", "dask", "distributed", "numpy", "scipy", "scikit-learn", "zarr")


def fit(
    job: Job, folder: RunFolder, executor: Executor, progress: Callable[[Event], None] | None
) -> dict[str, Any]:
    """Leave the result in `folder`, which the caller has claimed, and return its summary."""
    checkpoints = CheckpointFolder(folder.checkpoints)
    stages = Stages(executor, checkpoints if job.dataset.rows.fingerprint else None, progress)
    try:
        summary = _draft_result(job, folder, checkpoints, stages)
    except Exception as error:
        # A read of a file that is being rewritten can fail in any way.
        if not (isinstance(error, DataChanged) or job.listing.has_changed(folder.url)):
            raise
        folder.discard_work()
        raise InputError(
            f"{job.dataset.path} changed during the fit, so nothing was kept; run the same command again"
            " once nothing writes to it"
        ) from error
    if job.record is not None:
        if job.record.replaces:
            keep_aside(folder)
        table.save(job.record)
    write_summary(folder.draft(SUMMARY), summary)
    folder.publish()
    checkpoints.prune(stages.keys)
    return summary


def _draft_result(
    job: Job, folder: RunFolder, checkpoints: CheckpointFolder, stages: Stages
) -> dict[str, Any]:
    """Write the predictions and the model, and return their summary."""
    start, estimator, executor = time.time(), job.estimator, stages.executor
    checksums = _block_checksums(job, folder, checkpoints, executor)
    stages.keys.add(checksums.key)
    unknown = () if job.record is None else job.record.standing.keys() - job.record.identities.keys()
    new_rows = LabelledRowChecksums(unknown, job.dataset.rows, checkpoints, checksums.key)
    rows, facts = _rows_to_fit(
        job, job.dataset.rows.transformed(checksums).transformed(new_rows), folder, stages
    )
    rows, fitted = estimator._fit_rows(rows, job.labels, stages, job.dataset.encoding)
    dataset = replace(job.dataset, rows=rows)

    if job.record is not None:
        job.record.identify(new_rows.identities(job.dataset, executor))
    # The model is part of the key: on another kind of CPU, the same job may end in a slightly different one.
    numbers = checksums.total(job.dataset.rows, executor)
    key = checkpoint_key("result", job.key, numbers, estimator.model_, rows.fingerprint)
    published = _is_published(folder, key)
    if published:
        folder.discard_drafts()
    place = folder.current if published else folder.draft
    with stages.stage("predict") as record:
        tally = write_predictions(
            place(PREDICTIONS), dataset, fitted, job.labels.classes, executor, job.labels, key
        )
        record.reused = tally.reused
    if not published:
        remove(folder.draft(MODEL))
        save(estimator, folder.draft(MODEL))
    if job.listing.has_changed(folder.url) and _has_other_content(job, numbers, place(PREDICTIONS), executor):
        raise DataChanged

    summary = describe_answers(dataset, job.inputs.batch, estimator, tally, start, executor)
    summary["inputs"] |= _describe_inputs(job) | facts | {"checksum": numbers}
    summary |= {"key": key, "folder": folder.url, "model_checksum": group_checksum(place(MODEL))}
    summary = plain(summary | _describe_fit(job, stages))
    return summary | estimates(summary)


def _rows_to_fit(job: Job, rows: Rows, folder: RunFolder, stages: Stages) -> tuple[Rows, dict[str, Any]]:
    """Return the `rows` or their vectors, with any batches and weak labels, and what the summary says."""
    model: Any = job.inputs.embed_model
    facts: dict[str, Any] = {}
    if job.dataset.embed:
        done = embedding.embed(job.dataset, folder.url, model, stages, with_texts=bool(job.hints.texts))
        rows, model, facts["embed"] = done.rows, done.encoder, embedding.describe(job.dataset, done)
    if weak := job.hints.weak:
        facts |= {"weak": job.inputs.weak, "weak_checksum": weak.checksum, "classes": job.inputs.classes}
    rows = with_batch(rows, job.dataset.columns.get(job.inputs.batch or ""), stages.executor)
    return with_hints(rows, job.labels, job.hints, model, stages), facts


def _describe_inputs(job: Job) -> dict[str, Any]:
    return {
        "features": job.dataset.features,
        "encoding": job.inputs.encoding,
        "fingerprint": job.dataset.rows.fingerprint,
        "listing": job.listing.digest,
        "labels": [locate(spec) if is_url(spec) or exists(spec) else spec for spec in job.inputs.labels],
        "unlabelled": job.inputs.unlabelled,
        "n_labels": len(job.labels.rows),
        "n_corrected": job.state["n_corrected"],
    }


def _describe_fit(job: Job, stages: Stages) -> dict[str, Any]:
    estimator, model = job.estimator, job.estimator.model_
    history, coverage = getattr(model, "history", None), model.space.scaling.coverage
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        "method": job.inputs.method,
        "seed": estimator.random_state,
        "parameters": parameters(estimator),
        "record": {name: job.state[name] for name in ("order", "checksum", "kept")},
        **estimator._findings(),
        "n_missing_cells": coverage and coverage.n_missing.sum(),
        "sources": source_quality(model).to_dict("records"),
        "n_estimators": getattr(estimator, "n_estimators_", 0),
        **{name: getattr(history, name, None) for name in ("stop_reason", "n_linked", "pool_limit")},
        "stages": {name: vars(record) for name, record in stages.records.items()},
    }


def _block_checksums(
    job: Job, folder: RunFolder, checkpoints: CheckpointFolder, executor: Executor
) -> BlockChecksums:
    """Return the data's checksums, after discarding the checkpoints if small data no longer has them.

    Data may be rewritten with its sizes and times kept, which only reading it shows.
    """
    rows = job.dataset.rows
    checksums = BlockChecksums(checkpoints, checkpoint_key(DATA_KEY, rows.fingerprint or job.key))
    if same_data.is_small(rows) and checksums.get(*rows.bounds[:2].tolist()) is not None:
        try:
            executor.compute(rows.map("checksum", checksums.note))
        except DataChanged:
            folder.discard_work()
    if not is_url(folder.url):
        os.makedirs(folder.checkpoints, exist_ok=True)
    return checksums


def _has_other_content(job: Job, numbers: str, predictions: str, executor: Executor) -> bool:
    """Tell whether files that were written to during the fit now hold other numbers, ids or labels."""
    now = job.reopen()
    return (
        checkpoint_key("labels", now.labels) != checkpoint_key("labels", job.labels)
        or now.dataset.rows.feature_names != job.dataset.rows.feature_names
        or same_data.data_checksum(now.dataset.rows, executor) != numbers
        or not same_data.has_identifiers_of(now.dataset, Predictions(predictions), executor)
    )


def _is_published(folder: RunFolder, key: str) -> bool:
    """Tell whether the folder's result is this one already, so that its chunks need only be checked."""
    try:
        run = Run(folder.url)
        return run.summary["key"] == key and run.predictions is not None and run.model is not None
    except InputError:
        return False

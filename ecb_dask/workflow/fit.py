"""Runs `ecb fit`: the estimator's stages, one pass that writes predictions, and then the publishing."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ecb_dask.algorithms.stages import Event, Stages, checkpoint_key
from ecb_dask.blocks import Executor, Rows
from ecb_dask.errors import InputError
from ecb_dask.estimators.storage import save
from ecb_dask.io.locations import is_url, remove
from ecb_dask.io.results.checksums import group_checksum
from ecb_dask.io.results.predictions import Predictions, write_predictions
from ecb_dask.workflow import embedding
from ecb_dask.workflow.batches import add_batches, with_batch
from ecb_dask.workflow.checkpoints import CheckpointFolder
from ecb_dask.workflow.folder import DATA_KEY, MODEL, PREDICTIONS, SUMMARY, RunFolder
from ecb_dask.workflow.job import Job
from ecb_dask.workflow.record import table
from ecb_dask.workflow.record.identities import LabelledRowChecksums
from ecb_dask.workflow.record.opening import keep_aside
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.same_data import (
    BlockChecksums,
    DataChanged,
    data_checksum,
    has_identifiers_of,
    is_small,
)
from ecb_dask.workflow.summary import summarise, write_summary
from ecb_dask.workflow.weak import with_hints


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
    rows = with_batch(job.dataset, job.inputs.batch, executor)
    rows, facts = _rows_to_fit(job, rows.transformed(checksums).transformed(new_rows), folder, stages)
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
    if job.listing.has_changed(folder.url) and not _was_only_touched(
        job, numbers, place(PREDICTIONS), executor
    ):
        raise DataChanged

    summary = summarise(job, key, stages, tally, start)
    summary["inputs"] |= facts | {"checksum": numbers}
    add_batches(summary, job.inputs.batch, rows, place(PREDICTIONS), estimator, executor)
    return summary | {"folder": folder.url, "model_checksum": group_checksum(place(MODEL))}


def _rows_to_fit(job: Job, rows: Rows, folder: RunFolder, stages: Stages) -> tuple[Rows, dict[str, Any]]:
    """Return the `rows` or their vectors, with any weak labels, and what the summary says of those."""
    model: Any = job.inputs.embed_model
    facts: dict[str, Any] = {}
    if job.dataset.embed:
        done = embedding.embed(job.dataset, folder.url, model, stages, with_texts=bool(job.hints.texts))
        rows, model = replace(done.rows, batch=rows.batch), done.encoder
        facts = embedding.describe(job.dataset, done)
    if weak := job.hints.weak:
        facts |= {"weak": job.inputs.weak, "weak_checksum": weak.checksum, "classes": job.inputs.classes}
    return with_hints(rows, job.labels, job.hints, model, stages), facts


def _block_checksums(
    job: Job, folder: RunFolder, checkpoints: CheckpointFolder, executor: Executor
) -> BlockChecksums:
    """Return the data's checksums, after discarding the checkpoints if small data no longer has them.

    Data may be rewritten with its sizes and times kept, which only reading it shows.
    """
    rows = job.dataset.rows
    checksums = BlockChecksums(checkpoints, checkpoint_key(DATA_KEY, rows.fingerprint or job.key))
    if is_small(rows) and checksums.get(*rows.bounds[:2].tolist()) is not None:
        try:
            executor.compute(rows.map("checksum", checksums.note))
        except DataChanged:
            folder.discard_work()
    if not is_url(folder.url):
        os.makedirs(folder.checkpoints, exist_ok=True)
    return checksums


def _was_only_touched(job: Job, numbers: str, predictions: str, executor: Executor) -> bool:
    """Tell whether files that changed during the fit still hold the same numbers, ids and labels."""
    now = job.reopen()
    return (
        checkpoint_key("labels", now.labels) == checkpoint_key("labels", job.labels)
        and now.dataset.rows.feature_names == job.dataset.rows.feature_names
        and data_checksum(now.dataset.rows, executor) == numbers
        and has_identifiers_of(now.dataset, Predictions(predictions), executor)
    )


def _is_published(folder: RunFolder, key: str) -> bool:
    """Tell whether the folder's result is this one already, so that its chunks need only be checked."""
    try:
        run = Run(folder.url)
        return run.summary["key"] == key and run.predictions is not None and run.model is not None
    except InputError:
        return False

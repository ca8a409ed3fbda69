"""`ecb fit`: the estimator's own stages, one pass that writes predictions, and then the result as a whole."""

import json
import time
from collections.abc import Callable
from typing import Any

from ecb_dask.algorithms.stages import Event, Stages, checkpoint_key
from ecb_dask.blocks import Executor
from ecb_dask.errors import InputError
from ecb_dask.estimators.storage import save
from ecb_dask.io.locations import remove
from ecb_dask.io.results.predictions import write_predictions
from ecb_dask.workflow import files
from ecb_dask.workflow.checkpoints import CheckpointFolder
from ecb_dask.workflow.folder import MODEL, PREDICTIONS, SUMMARY, RunFolder
from ecb_dask.workflow.job import Job
from ecb_dask.workflow.run import Run
from ecb_dask.workflow.summary import summarise


def fit(
    job: Job, folder: RunFolder, executor: Executor, progress: Callable[[Event], None] | None
) -> dict[str, Any]:
    """Leave the result in `folder`, which the caller has claimed, and return its summary."""
    start, dataset, estimator = time.time(), job.dataset, job.estimator
    checkpoints = CheckpointFolder(folder.checkpoints)
    stages = Stages(executor, checkpoints if dataset.rows.fingerprint else None, progress)

    estimator._fit(dataset.rows, job.labels, stages, encoding=dataset.encoding)

    # The model is part of the key: on another kind of CPU, the same job may end in a slightly different one.
    key = checkpoint_key("result", job.key, estimator.model_)
    published = _is_published(folder, key)
    if published:
        folder.discard_drafts()
    with stages.stage("predict") as record:
        path = folder.current(PREDICTIONS) if published else folder.draft(PREDICTIONS)
        tally = write_predictions(
            path, dataset, estimator.model_, job.labels.classes, executor, job.labels, key
        )
        record.reused = tally.reused
    if not published:
        remove(folder.draft(MODEL))
        save(estimator, folder.draft(MODEL))
    summary = summarise(job, key, stages, tally, start)
    files.write(folder.draft(SUMMARY), json.dumps(summary, indent=2, allow_nan=False).encode())
    folder.publish()
    checkpoints.prune(stages.keys)
    return summary


def _is_published(folder: RunFolder, key: str) -> bool:
    """Whether the folder's result is this one already, so that its chunks need only be checked."""
    try:
        run = Run(folder.url)
        return run.summary.get("key") == key == run.predictions.attrs.get("key") and run.model is not None
    except InputError:
        return False

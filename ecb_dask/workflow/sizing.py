"""`--dry-run`: what a job needs, from its shape and settings alone. The sizes err on the high side."""

from dataclasses import dataclass

import numpy as np

from ecb_dask.algorithms.settings import (
    PASSES,
    SAMPLE_BYTES,
    SAMPLED_POOL_ROWS,
    Settings,
    rows_within,
)
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks.rows import SPARSE_ROW_VALUES
from ecb_dask.models.landmarks import NEAREST
from ecb_dask.workflow.job import Job

PROCESS_BYTES = 300e6  # Python and the libraries
TASK_BYTES = 30e3  # for the driver and the scheduler, for each block of a pass
COPIES = 4  # of its input that a task holds at its peak
ENTRY_BYTES = 8  # in a sparse matrix
SMOOTHED_ENTRIES = 30  # a row's landmark weights, once they are averaged along the graph
VIEW_COPIES = 16  # matrices of landmarks by landmarks in the views
SPILL_SHARE = 0.6  # of a worker's memory limit, above which Dask moves data to disk


@dataclass(frozen=True)
class Needs:
    n_blocks: int
    block_rows: int
    passes: int
    driver_bytes: float
    worker_bytes: float  # a limit for a worker with one thread
    pool_rows: int
    pool_bytes: float  # over all workers; what does not fit is spilled
    prediction_bytes: float
    checkpoint_bytes: float  # with the model


def estimate_needs(job: Job) -> Needs:
    rows, n_classes = job.dataset.rows, job.labels.n_classes
    n_blocks, block_rows = len(rows.bounds) - 1, int(rows.bounds[1])
    row_bytes = ENTRY_BYTES * min(rows.n_features, SPARSE_ROW_VALUES) if rows.sparse else 4 * rows.n_features
    chunk_rows = block_rows if rows.chunk_bounds is None else int(np.diff(rows.chunk_bounds).max())
    tasks = [max(chunk_rows, block_rows) * row_bytes + block_rows * 4 * n_classes]
    sample = min(rows.n_rows, rows_within(rows, TUNING.sample_rows)) * row_bytes
    tasks += [2 * sample, min(len(job.labels.rows) * row_bytes, 2 * SAMPLE_BYTES)]
    model = sample + len(job.labels.rows) * (row_bytes + 8 * n_classes) + 4 * TUNING.axes * rows.n_features
    predictions = rows.n_rows * (4 * (n_classes + 3) + (0 if job.dataset.ids is None else 32))
    driver = PROCESS_BYTES + TASK_BYTES * n_blocks

    if job.method != "ecb":  # the others hold every row in the driver
        driver += job.estimator._bytes_needed(rows.n_rows, job.labels) + 6 * rows.n_rows * row_bytes
        worker = (PROCESS_BYTES + COPIES * max(tasks) + 2 * rows.n_rows * row_bytes) / SPILL_SHARE
        kept = 3 * model + rows.n_rows * (row_bytes + 400 * n_classes)
        return Needs(n_blocks, block_rows, 3, driver, worker, 0, 0, predictions, kept)

    settings: Settings = job.estimator._settings(job.labels.classes)
    pool_rows, points = settings.pool_rows(rows.n_rows), 4 * min(rows.n_features, TUNING.axes)
    graph = ENTRY_BYTES * 2 * settings.neighbours
    stored_row = 8 + points + graph + ENTRY_BYTES * (NEAREST + SMOOTHED_ENTRIES)
    live_row = stored_row + points + graph + 12 * n_classes
    views = VIEW_COPIES * 4 * min(settings.landmarks, rows.n_rows) ** 2
    learners = settings.n_estimators * settings.n_centers * (points + 4 * n_classes)
    tasks += [min(pool_rows, SAMPLED_POOL_ROWS) * live_row, views]
    model += views // 4 + learners
    return Needs(
        n_blocks=n_blocks,
        block_rows=block_rows,
        passes=PASSES,
        driver_bytes=driver + COPIES * model,
        worker_bytes=(PROCESS_BYTES + COPIES * max(tasks)) / SPILL_SHARE,
        pool_rows=pool_rows,
        pool_bytes=pool_rows * live_row,
        prediction_bytes=predictions,
        checkpoint_bytes=pool_rows * stored_row + 3 * model,
    )

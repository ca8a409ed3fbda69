"""Estimates for `--dry-run` what a job needs, from its shape and settings. Sizes err on the high side."""

from dataclasses import dataclass

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import sample_size
from ecb_dask.algorithms.graph.linking import MOST_OVERLAP
from ecb_dask.algorithms.settings import (
    MAX_FITTED_LABELS,
    PASSES,
    SAMPLE_BYTES,
    Settings,
    rows_for_scores,
)
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.view import MAX_BASIS
from ecb_dask.blocks.rows import SPARSE_ROW_VALUES
from ecb_dask.models.landmarks import NEAREST
from ecb_dask.workflow.job import Job

PROCESS_BYTES = 300e6  # Python and the libraries
TASK_BYTES = 30e3  # for the driver and the scheduler, for each block of a pass
COPIES = 4  # of its input that a task holds at its peak
ENTRY_BYTES = 8  # in a sparse matrix
SMOOTHED_ENTRIES = 30  # a row's landmark weights, once they are averaged along the graph
VIEW_COPIES = 16  # matrices of landmarks by landmarks in the views
KERNEL_BYTES = 40  # for each pair of a label and a label of the basis: the kernel, and its float64 factors
CLASS_BYTES = 500e3  # a view's candidates, on the labels and the reference rows
TILE_BYTES = 150e6  # an image's tile with its surroundings
SPILL_SHARE = 0.6  # of a worker's memory limit, above which Dask moves data to disk


@dataclass(frozen=True)
class Needs:
    """The memory, disk and passes over the data that a fit needs."""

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
    """Work out a job's needs without reading its data."""
    rows, n_classes = job.dataset.rows, job.labels.n_classes
    n_blocks, block_rows = len(rows.bounds) - 1, int(rows.bounds[1])
    row_bytes = ENTRY_BYTES * min(rows.n_features, SPARSE_ROW_VALUES) if rows.sparse else 4 * rows.n_features
    chunk_rows = block_rows if rows.chunk_bounds is None else int(np.diff(rows.chunk_bounds).max())
    tasks: list[float] = [max(chunk_rows, block_rows) * row_bytes + block_rows * 4 * n_classes]
    sample = sample_size(rows) * row_bytes
    tasks += [(2 if rows.sparse else 1.5) * sample, min(len(job.labels.rows) * row_bytes, 2 * SAMPLE_BYTES)]
    model = sample + len(job.labels.rows) * (row_bytes + 8 * n_classes) + 4 * TUNING.axes * rows.n_features
    predictions = rows.n_rows * (4 * (n_classes + 3) + (0 if job.dataset.ids is None else 32))
    driver = PROCESS_BYTES + TASK_BYTES * n_blocks

    if job.inputs.method != "ecb":  # the others hold every row in the driver
        driver += job.estimator._bytes_needed(rows.n_rows, job.labels) + 6 * rows.n_rows * row_bytes
        worker = (PROCESS_BYTES + COPIES * max(tasks) + 2 * rows.n_rows * row_bytes) / SPILL_SHARE
        kept = 3 * model + rows.n_rows * (row_bytes + 400 * n_classes)
        return Needs(n_blocks, block_rows, 3, driver, worker, 0, 0, predictions, kept)

    settings: Settings = job.estimator._settings(job.labels.classes)
    is_image = rows.grid is not None and bool(job.estimator.spatial)
    sampled = settings.sampled_rows(rows.n_rows, n_classes)
    pool_rows = sampled if is_image and settings.pool_size == "auto" else settings.pool_rows(rows.n_rows)
    large = pool_rows if pool_rows > sampled else 0

    point, scores = 4 * min(rows.n_features, TUNING.axes), 4 * n_classes
    edges = ENTRY_BYTES * 2 * settings.neighbours
    stored_row = 8 + point + 2 * edges + ENTRY_BYTES * (NEAREST + SMOOTHED_ENTRIES)
    sampled_row = stored_row + point + 2 * scores
    stored_large_row = 40 + 4 * settings.neighbours + scores
    large_row = stored_large_row + (1 + MOST_OVERLAP) * point + edges + 4 * scores
    views = VIEW_COPIES * 4 * min(settings.landmarks, rows.n_rows) ** 2
    n_centres = settings.n_estimators * settings.for_pool(pool_rows).centres
    model += views // 4 + n_centres * (point + scores)

    n_labels = min(len(job.labels.rows), MAX_FITTED_LABELS)
    ridges = n_labels * min(n_labels, MAX_BASIS) * KERNEL_BYTES + n_classes * CLASS_BYTES
    tasks += [sampled * sampled_row, views, min(large, rows_for_scores(n_classes)) * large_row // 2]
    peak = max(COPIES * max(tasks), ridges + views, TILE_BYTES * is_image)
    return Needs(
        n_blocks=n_blocks,
        block_rows=block_rows,
        passes=PASSES + 2 * is_image,
        driver_bytes=driver + COPIES * model,
        worker_bytes=(PROCESS_BYTES + peak) / SPILL_SHARE,
        pool_rows=pool_rows,
        pool_bytes=sampled * sampled_row + large * large_row,
        prediction_bytes=predictions,
        checkpoint_bytes=sampled * stored_row + large * stored_large_row + 3 * model,
    )

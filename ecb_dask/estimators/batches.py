"""What a classifier does with batches, around its own method."""

from dataclasses import replace
from typing import Any

import numpy as np

from ecb_dask.algorithms.batches import as_new_batch, learn_shifts, sample_batches, shifted
from ecb_dask.algorithms.labelled import thin_labels
from ecb_dask.algorithms.settings import MAX_FITTED_LABELS, SAMPLE_BYTES, rows_within
from ecb_dask.algorithms.stages import Stages, checkpoint_key
from ecb_dask.blocks import Rows, task
from ecb_dask.estimators.base import Estimator
from ecb_dask.estimators.input_checks import KEPT_VALUES, KeptRows
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.batches import BatchShifts
from ecb_dask.models.labels import Labels


class BatchAware(Estimator):
    batch_shifts_: BatchShifts  # only after a fit with batches

    def _link_batches(self, rows: Rows, labels: Labels, stages: Stages) -> Rows:
        """The rows to fit and to answer."""
        self.__dict__.pop("batch_shifts_", None)
        self._batch = rows.batch  # as long as the data, so it is not saved
        if rows.batch is not None:
            rows, self.batch_shifts_ = _link(stages, rows, labels, self._seed())
        return rows

    def _as_new_batch(self, rows: Rows) -> Rows:
        return as_new_batch(rows, self.batch_shifts_) if hasattr(self, "batch_shifts_") else rows

    def _fitted_rows(self, X: Any) -> Rows:
        """The fitted data as the fit saw it; or, by a saved model, as `predict` sees it."""
        rows, batch = self._new_rows(X), getattr(self, "_batch", None)
        if batch is None or batch.bounds[-1] != rows.n_rows:
            return self._as_new_batch(rows)
        return shifted(replace(rows, batch=batch), self.batch_shifts_)


def _link(stages: Stages, rows: Rows, labels: Labels, seed: int) -> tuple[Rows, BatchShifts]:
    """The shifted rows. The sample comes with the labelled rows, which are kept, so it costs no pass."""
    batch, executor = rows.batch, stages.executor
    assert batch is not None
    if len(labels.rows) * rows.n_features > KEPT_VALUES:
        labels = thin_labels(labels, rows_within(rows, MAX_FITTED_LABELS, 2 * SAMPLE_BYTES), seed)
    kept: dict[str, Any] = {}

    def learn() -> BatchShifts:
        numbers, codes, drawn = sample_batches(rows, labels.rows, executor, seed)
        [raw] = executor.persist([rows.take("batches", numbers)])
        classes = np.full(len(numbers), -1)
        classes[np.searchsorted(numbers, labels.rows)] = labels.codes
        [found] = executor.compute(
            [task("batches", learn_shifts, raw, codes, drawn, classes, batch.sizes, seed)]
        )
        kept.update(numbers=numbers, matrix=task("batches", found.apply, raw, codes))
        return found

    key = checkpoint_key("batches", stages.identity(rows), batch.checksum, labels, seed)
    found = stages.run("batches", key, learn)
    rows = shifted(rows, found)
    return KeptRows(**rows.facts, plain=rows, **kept) if kept else rows, found


def tally_batches(codes: Array, label: Array, confidence: Array, shape: tuple[int, int]) -> Array:
    """As batches × classes, the answered rows and then the sum of their confidence."""
    answered = label >= 0
    cells = np.ravel_multi_index((codes[answered], label[answered]), shape)
    sums = [np.bincount(cells, weights, np.prod(shape)) for weights in (None, confidence[answered])]
    return np.reshape(sums, (2, *shape))


def describe_batches(rows: Rows, tally: Array, found: BatchShifts) -> list[dict[str, Any]]:
    assert rows.batch is not None
    counts, confidence = tally
    answered = np.maximum(counts.sum(axis=1), 1)
    return [
        {
            "name": name,
            "n_rows": int(rows.batch.sizes[i]),
            "mean_confidence": float(confidence[i].sum() / answered[i]),
            "class_shares": (counts[i] / answered[i]).tolist(),
            "shift_support": float(found.support[i]),
        }
        for i, name in enumerate(rows.batch.names)
    ]

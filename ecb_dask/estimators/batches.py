"""Lays the batches of a fit over one another, and places the batches of new rows among them."""

from dataclasses import replace
from operator import getitem
from typing import Any

import numpy as np

from ecb_dask.algorithms.batches import BATCH_SAMPLE, learn_shifts, match_new_batch, sample_batches, shifted
from ecb_dask.algorithms.labelled import thin_labels
from ecb_dask.algorithms.settings import MAX_FITTED_LABELS, SAMPLE_BYTES, rows_within
from ecb_dask.algorithms.stages import Stages, checkpoint_key
from ecb_dask.blocks import Executor, Lazy, Rows, share, task
from ecb_dask.errors import InputError
from ecb_dask.estimators.input_checks import KEPT_VALUES
from ecb_dask.inference.finish import as_new
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.cells import filled
from ecb_dask.kernels.draws import sample_members
from ecb_dask.models.batches import BatchShifts
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import NOVEL

ENOUGH_ROWS = 100  # to show two populations, and so a batch's shift
TRIED_ROWS, TRIED_SHIFTS = 300, 8
MOST_NOVEL = 0.2  # of the rows of a batch that lies over the fitted ones
FEW_NOVEL = 5  # rows, which may just be outliers
MOST_CHANGED = 0.05  # of the answers, by one batch's shift in place of another's, for the batch not to matter


def link_batches(stages: Stages, rows: Rows, labels: Labels, seed: int) -> tuple[Rows, BatchShifts]:
    """Learn each batch's shift, and return the shifted rows and the shifts.

    The sample that they are learnt from is read with the labelled rows, which are kept, so it costs no pass.
    """
    batch, executor = rows.batch, stages.executor
    assert batch is not None
    if len(labels.rows) * rows.n_features > KEPT_VALUES:
        labels = thin_labels(labels, rows_within(rows, MAX_FITTED_LABELS, 2 * SAMPLE_BYTES), seed)
    sample: list[tuple[Array, Lazy, Array]] = []  # It is read only if the shifts are not stored.

    def learn() -> BatchShifts:
        numbers, codes, drawn = sample_batches(rows, labels.rows, executor, seed)
        [raw] = executor.persist([rows.take("batches", numbers)])
        sample.append((numbers, raw, codes))
        classes = np.full(len(numbers), -1)
        classes[np.searchsorted(numbers, labels.rows)] = labels.codes
        learning = task("batches", learn_shifts, raw, codes, drawn, classes, batch.sizes, seed)
        return executor.compute([learning])[0]

    key = checkpoint_key("batches", stages.identity(rows), batch.checksum, labels, seed)
    found = replace(stages.run("batches", key, learn), names=batch.names)
    kept = [(numbers, task("batches", found.apply, raw, codes)) for numbers, raw, codes in sample]
    return replace(shifted(rows, found), kept=kept[0] if kept else None), found


def place_batches(estimator: Any, rows: Rows, executor: Executor) -> Rows:
    """Shift new rows by their batches. Rows with no batch are taken for one new batch, or refused.

    The estimator keeps the shift of a new batch that could be matched, so that later rows get the same one.
    """
    found, batch = getattr(estimator, "batch_shifts_", None), rows.batch
    if found is None:
        if batch is not None:
            raise InputError("The model was fitted with no batches; leave out the batch, or fit with one.")
        return rows
    if batch is None:
        sample = rows.take("batches", sample_members(0, "batches", rows.n_rows, BATCH_SAMPLE)[1])
        [(shift, support, _)] = executor.compute([task("batches", _match, sample, found, estimator.model_)])
        return shifted(rows, replace(found, shifts=shift[None], support=np.array([support])))
    if new := [code for code, name in enumerate(batch.names) if name not in found.names]:
        numbers, codes, _ = sample_batches(rows, np.empty(0, np.int64), executor, 0, new)
        sample, shared = rows.take("batches", numbers), (share(found), share(estimator.model_))
        samples = {batch.names[i]: task("batches", getitem, sample, np.flatnonzero(codes == i)) for i in new}
        matches = [task("batches", _match, rows, *shared, name) for name, rows in samples.items()]
        for name, (shift, support, is_settled) in zip(samples, executor.compute(matches), strict=True):
            found = found.with_batch(name, shift, support)
            if is_settled:
                estimator.batch_shifts_ = estimator.batch_shifts_.with_batch(name, shift, support)
    return shifted(rows, found)


def _match(
    sample: Matrix, found: BatchShifts, model: Any, name: str | None = None
) -> tuple[Array, float, bool]:
    """Return a new batch's shift, the support for it, and whether it is worth keeping.

    Rows are refused if they cannot be matched and their answers depend on their batch.
    """
    shift, support = match_new_batch(sample, found)
    n_rows, is_large = sample.shape[0], sample.shape[0] >= ENOUGH_ROWS
    tried = filled(sample[sample_members(0, "tried", n_rows, TRIED_ROWS)[1]], found.space.scaling.fill)
    moved = replace(found, shifts=shift[None]).apply(tried, np.zeros(tried.shape[0], int))
    is_novel = as_new(model.predict(moved), moved, model).novelty > NOVEL
    overlaps = is_novel.mean() <= MOST_NOVEL
    if (overlaps and (support or is_large)) or (is_large and name is not None):
        return shift, support, bool(is_large and (overlaps or support))
    lies_apart = not is_large and is_novel.sum() > max(n_rows / 2, FEW_NOVEL)
    if not (lies_apart or _batch_matters(tried, found, model)):
        return shift, support, False
    if name is None:
        raise InputError(
            "The model was fitted with batches, and the answers for these rows depend on theirs; give each "
            "row's batch, as `batch=` or in the column of --batch."
        )
    raise InputError(
        f"The batch {name!r} is new, and {n_rows} of its rows are too few to match it with the fitted ones; "
        f"give at least {ENOUGH_ROWS} in one call. The model then keeps its shift."
    )


def _batch_matters(sample: Matrix, found: BatchShifts, model: Any) -> bool:
    """Tell whether the rows' answers change with the batch that they are taken for, among the farthest."""
    codes = np.argsort(-np.abs(found.shifts).sum(axis=1), kind="stable")[:TRIED_SHIFTS]
    n_rows = sample.shape[0]
    moved = found.apply(sample[np.tile(np.arange(n_rows), len(codes))], np.repeat(codes, n_rows))
    answers = model.predict(moved).proba.argmax(axis=1).reshape(len(codes), n_rows)
    return bool((answers != answers[0]).any(axis=0).mean() > MOST_CHANGED)


def tally_batches(codes: Array, label: Array, confidence: Array, shape: tuple[int, int]) -> Array:
    """Return the number of answered rows and the sum of their confidence, as (2, batches, classes)."""
    answered = label >= 0
    cells = np.ravel_multi_index((codes[answered], label[answered]), shape)
    sums = [np.bincount(cells, weights, np.prod(shape)) for weights in (None, confidence[answered])]
    return np.reshape(sums, (2, *shape))


def describe_batches(rows: Rows, tally: Array, found: BatchShifts) -> list[dict[str, Any]]:
    """Describe each batch for a summary, from the sum of `tally_batches` over all rows."""
    assert rows.batch is not None
    counts, confidence = tally
    support = dict(zip(found.names, found.support.tolist(), strict=True))
    answered = np.maximum(counts.sum(axis=1), 1)
    return [
        {
            "name": name,
            "n_rows": int(rows.batch.sizes[i]),
            "mean_confidence": float(confidence[i].sum() / answered[i]),
            "class_shares": (counts[i] / answered[i]).tolist(),
            "shift_support": support.get(name, 0.0),
        }
        for i, name in enumerate(rows.batch.names)
    ]

"""Brings new rows into the form that a model was fitted on, or refuses them, for Python and the commands."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from operator import getitem
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.batches import BATCH_SAMPLE, match_new_batch, sample_batches, shifted
from ecb_dask.blocks import Executor, Rows, share, task
from ecb_dask.errors import InputError
from ecb_dask.inference.finish import as_new
from ecb_dask.io.data.encoding import AbsentColumns, Encoding
from ecb_dask.io.data.readers import Dataset
from ecb_dask.io.values import warn
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.cells import filled
from ecb_dask.kernels.draws import sample_members
from ecb_dask.models.batches import BatchShifts
from ecb_dask.models.prediction import NOVEL
from ecb_dask.models.weak import core_of

Opened = TypeVar("Opened", Rows, Dataset)

ENOUGH_ROWS = 100  # to show two populations, and so a batch's shift
TRIED_ROWS, TRIED_SHIFTS = 300, 8
MOST_NOVEL = 0.2  # of the rows of a batch that lies over the fitted ones
FEW_NOVEL = 5  # rows, which may just be outliers
MOST_CHANGED = 0.05  # of the answers, by one batch's shift in place of another's, for the batch not to matter


def with_fitted_columns(estimator: Any, read: Callable[[Encoding | None], Opened], name: str) -> Opened:
    """Open data with the fitted columns, by calling `read(encoding)`. Messages call the data `name`."""
    like = estimator.encoding_
    try:
        found = read(like)
    except AbsentColumns as absent:
        if estimator.missing != "impute":
            raise
        return _with_absent_columns(estimator, read, absent)
    rows = found if isinstance(found, Rows) else found.rows
    expected = estimator.n_features_in_ if like is None else len(like.feature_names)
    if rows.n_features != expected:
        raise InputError(
            f"{name} has {rows.n_features} features, but {type(estimator).__name__} is expecting {expected} "
            "features as input; give the columns that it was fitted on."
        )
    if like is not None and rows.feature_names is None:
        warn(f"{name} does not have valid feature names, so its columns are taken in the fitted order.")
    return found


def as_fitted(estimator: Any, rows: Rows, executor: Executor, by_pixel: bool = False) -> Rows:
    """Mark rows that have the fitted columns as new, and shift them by their batches."""
    has_surroundings = getattr(core_of(estimator.model_), "surroundings", None) is not None
    if has_surroundings and estimator.spatial and rows.grid is None and not by_pixel:
        raise InputError(
            "The model answers a pixel by its surroundings, which a matrix or a table lacks; give an image. "
            "For weaker answers from each pixel alone, set spatial=False."
        )
    return _place_batches(estimator, replace(rows, new=True), executor)


def _with_absent_columns(estimator: Any, read: Callable[[Encoding], Opened], absent: AbsentColumns) -> Opened:
    """Read absent columns as missing cells, unless they are most of the columns or of the variance."""
    like, fact = estimator.encoding_, str(absent).rpartition("; ")[0]
    is_present = _are_present(like, absent.names)
    present = np.repeat(is_present, [span.width for span in like.kinds])
    usual = getattr(getattr(estimator.model_, "novelty", None), "usual", None)
    if np.mean(is_present) < 0.5 or (usual and np.average(present, weights=usual.variances + 1e-30) < 0.5):
        raise InputError(f"{fact}, which is too much to fill in; add them, or fit again without them.")
    found = read(Encoding(tuple(compress(like.columns, is_present))))
    warn(f"{fact}; they are filled as missing cells are.")
    if isinstance(found, Rows):
        return _widened(found, like, present)
    return replace(found, rows=_widened(found.rows, like, present), encoding=like)


def _are_present(like: Encoding, absent: set[str]) -> list[bool]:
    """Tell which fitted columns the data has. `absent` names a table's columns, or a matrix's features."""
    return [absent.isdisjoint([column.name, *column.feature_names]) for column in like.columns]


def _widened(rows: Rows, like: Encoding, present: Array) -> Rows:
    if rows.chunks and rows.chunk_bounds is not None:  # A Dask DataFrame keeps its partitions.
        parts, bounds = [task("read", _widen, chunk, 0, present) for chunk in rows.chunks], rows.chunk_bounds
    else:
        parts, bounds = rows.map("read", _widen, present), rows.bounds
    kept = {name: getattr(rows, name) for name in ("sparse", "in_memory", "fingerprint", "grid")}
    return Rows.from_chunks(
        parts, bounds, len(present), feature_names=like.feature_names, kinds=like.kinds, **kept
    )


def _widen(block: Matrix, _: int, present: Array) -> Matrix:
    gaps = np.full((block.shape[0], np.count_nonzero(~present)), np.nan, np.float32)
    joined = sp.hstack([block, sp.csr_array(gaps)], "csr") if sp.issparse(block) else np.hstack([block, gaps])
    return joined[:, np.argsort(np.argsort(~present, kind="stable"))]


def _place_batches(estimator: Any, rows: Rows, executor: Executor) -> Rows:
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

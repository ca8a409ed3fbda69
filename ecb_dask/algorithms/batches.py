"""Link batches: measure each one's shift on a sample, and take it away as rows are read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ecb_dask.algorithms.embedding.units import learn_scaling
from ecb_dask.algorithms.labelled import thin_labels
from ecb_dask.algorithms.settings import MAX_FITTED_LABELS, SAMPLE_BYTES, rows_within
from ecb_dask.algorithms.stages import Stages, checkpoint_key
from ecb_dask.blocks import Executor, KeptRows, Rows, share, task, tree_reduce
from ecb_dask.blocks.batch import Batch
from ecb_dask.kernels.arrays import Array, Matrix, dense, stack_rows
from ecb_dask.kernels.cells import filled, observed_means
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator, keyed_integers
from ecb_dask.kernels.matching import match_populations
from ecb_dask.kernels.statistics import describe_columns, principal_axes
from ecb_dask.models.batches import BatchShifts
from ecb_dask.models.labels import Labels
from ecb_dask.models.space import Space

BATCH_SAMPLE, WHOLE_SAMPLE = 2000, 100_000  # rows
KEPT_VALUES = 2**24  # of labelled rows, that are held as one matrix throughout a fit
AXES = 20  # populations part along the first few, and further ones blur their neighbours
MOST_NONZERO = 0.7  # of the cells of counts, whose zeros no batch moves
PSEUDOCOUNT = 5  # rows: a feature that fewer have tells nothing of its batch


def link_batches(stages: Stages, rows: Rows, labels: Labels, seed: int) -> tuple[Rows, Rows, BatchShifts]:
    """Learn each batch's shift. Return the rows as they are read, the shifted rows, and the shifts.

    One pass reads the sample that they are learnt from, and the labelled rows, which are kept.
    """
    batch, executor, kept = rows.batch, stages.executor, list[KeptRows]()
    assert batch is not None
    if len(labels.rows) * rows.n_features > KEPT_VALUES:
        labels = thin_labels(labels, rows_within(rows, MAX_FITTED_LABELS, 2 * SAMPLE_BYTES), seed)

    def learn() -> BatchShifts:
        nonlocal rows
        numbers, codes, drawn = sample_batches(rows, labels.rows, executor, seed)
        rows = rows.keeping("batches", numbers, executor)
        raw = rows.take("batches", numbers)
        classes = np.full(len(numbers), -1)
        classes[np.searchsorted(numbers, labels.rows)] = labels.codes
        [found] = executor.compute(
            [task("batches", learn_shifts, raw, codes, drawn, classes, batch.sizes, seed)]
        )
        kept.append(KeptRows("batches", numbers, executor, task("batches", found.apply, raw, codes)))
        return found

    key = checkpoint_key("batches", stages.identity(rows), batch.checksum, labels, seed)
    found = replace(stages.run("batches", key, learn), names=batch.names)
    return rows, replace(shifted(rows, found), kept=tuple(kept)), found


def shifted(rows: Rows, found: BatchShifts) -> Rows:
    """Return the rows, each moved by its batch's shift. Later stages are keyed on the shifts."""
    found = found.of(rows.batch.names) if rows.batch else found
    checksum = rows.batch and rows.batch.checksum
    key = rows.fingerprint and checkpoint_key("shifted", rows.fingerprint, checksum, found.shifts)
    return replace(rows.transformed(partial(_shift, replace(found, reference=None))), fingerprint=key)


def sample_batches(
    rows: Rows, labelled: Array, executor: Executor, seed: int, wanted: Sequence[int] | None = None
) -> tuple[Array, Array, Array]:
    """Draw rows from each `wanted` batch, and add the `labelled` rows.

    Returns the rows' numbers, their batches, and which of them were drawn.
    """
    batch = rows.batch
    assert isinstance(batch, Batch)
    is_wanted = np.isin(np.arange(len(batch.names)), wanted) if wanted else np.ones(len(batch.names))
    chances = is_wanted * min(BATCH_SAMPLE, rows_within(rows, WHOLE_SAMPLE) / is_wanted.sum()) / batch.sizes
    shared = share(chances), share(labelled)
    spans = pairwise(rows.bounds.tolist())
    parts = [task("batches", _draw, batch.codes(start, stop), start, *shared, seed) for start, stop in spans]
    numbers, codes, drawn = executor.compute([tree_reduce("batches", np.hstack, parts)])[0]
    return numbers, codes, drawn > 0


def learn_shifts(
    raw: Matrix, codes: Array, drawn: Array, classes: Array, sizes: Array, seed: int
) -> BatchShifts:
    """Measure each batch's shift by matching it with the larger batches, from the largest down.

    `codes` has the rows' batches, and `classes` their labels, or -1 for none.
    """
    rng = generator(seed, "batches")
    sample = rng.permutation(np.flatnonzero(drawn))
    labelled = rng.permutation(np.flatnonzero(classes >= 0))[:BATCH_SAMPLE]
    found = _unshifted(raw[sample[: 2 * BATCH_SAMPLE]], len(sizes))
    raw = filled(raw, observed_means(raw[sample]))
    order = np.argsort(-sizes, kind="stable")
    for position, code in enumerate(order[1:], 1):
        earlier = sample[np.isin(codes[sample], order[:position])][:BATCH_SAMPLE]
        reference = found.apply(raw[earlier], codes[earlier])
        shift, support = _measure_shift(raw[sample[codes[sample] == code]], reference, found)
        checked = labelled[np.isin(codes[labelled], order[: position + 1])]
        before = _agree_with_neighbour(raw[checked], codes[checked], classes[checked], found)
        found.shifts[code], found.support[code] = shift, support
        after = _agree_with_neighbour(raw[checked], codes[checked], classes[checked], found)
        lost, gained = np.count_nonzero(before & ~after), np.count_nonzero(after & ~before)
        if lost - gained > 2 * np.sqrt(lost + gained):  # The labels say that it merges classes.
            found.shifts[code] = found.support[code] = 0
    # A few new rows cannot show their shift, and are then taken to be of an average batch.
    found = replace(found, shifts=found.shifts - np.average(found.shifts, axis=0, weights=sizes))
    return replace(found, reference=found.apply(raw[sample[:BATCH_SAMPLE]], codes[sample[:BATCH_SAMPLE]]))


def match_new_batch(sample: Matrix, found: BatchShifts) -> tuple[Array, float]:
    """Return the shift that lays a new batch's sample over the fitted rows, and the share that was kept."""
    sample = filled(sample[generator(0, "batches").permutation(sample.shape[0])], found.space.scaling.fill)
    sample = sp.csr_array(sample) if sp.issparse(found.reference) else dense(sample)
    return _measure_shift(sample, found.reference, found)


def _unshifted(sample: Matrix, n_batches: int) -> BatchShifts:
    """Learn the space in which batches are matched, and return it with shifts of 0."""
    sample = filled(sample, observed_means(sample))
    scaling = learn_scaling(sample, "auto", "impute")[0]
    columns = describe_columns(sample)
    movable = ~columns.binary
    are_counts = movable.any() and sample.min() >= 0 and columns.nonzero[movable].mean() < MOST_NONZERO
    logarithmic = are_counts or sp.issparse(sample)
    if logarithmic:  # Under a low power, as under a logarithm, a factor moves all populations much alike.
        scaling = replace(
            scaling, shift=0 * scaling.shift, scale=np.ones_like(scaling.scale), rooted=1.5, unit=1
        )
    features = scaling.features(sample)[0]
    mean = np.asarray(features.mean(axis=0), np.float32)
    space = Space(scaling, mean, principal_axes(features, mean, AXES, generator(0, "axes")), angular=0)
    shifts = np.zeros((n_batches, sample.shape[1]))
    return BatchShifts(shifts, np.zeros(n_batches), bool(logarithmic), movable, space, None)


def _measure_shift(batch: Matrix, reference: Matrix, found: BatchShifts) -> tuple[Array, float]:
    """Return as much of a batch's shift as the shared populations support, and what share that is."""
    if not (batch.shape[0] and reference.shape[0]):
        return np.zeros(batch.shape[1]), 0
    match = match_populations(found.space.points(batch), found.space.points(reference))
    if not (support := float(match.evidence * match.agreement)):
        return np.zeros(batch.shape[1]), 0
    if found.logarithmic:
        both = abs(stack_rows([batch, reference])).astype(np.float64)
        usual = both.sum(axis=0) / np.maximum((both != 0).sum(axis=0), 1)
        floor = (
            PSEUDOCOUNT * usual * max(match.batch @ match.batch, match.reference @ match.reference) + 1e-30
        )
        shift = np.log((match.reference @ abs(reference) + floor) / (match.batch @ abs(batch) + floor))
    else:
        shift = match.reference @ reference - match.batch @ batch
    return support * shift * found.movable, support


def _agree_with_neighbour(raw: Matrix, codes: Array, classes: Array, found: BatchShifts) -> Array:
    """Return, for each labelled row, whether the nearest other one has its class."""
    if len(classes) < 2:
        return np.zeros(len(classes), bool)
    points = found.space.points(found.apply(raw, codes))
    return classes[nearest(points, points, 2)[0][:, 1]] == classes


def _draw(codes: Array, start: int, chances: Array, labelled: Array, seed: int) -> Array:
    rows = start + np.arange(len(codes))
    drawn = keyed_integers(seed, "batches", rows) / 2**63 < chances[codes]
    return np.array([rows, codes, drawn])[:, drawn | np.isin(rows, labelled)]


def _shift(found: BatchShifts, block: Matrix, _: int, codes: Array | None) -> Matrix:
    """Move a block's rows by their batches' shifts. Rows with no batch all take the first shift."""
    return found.apply(block, np.zeros(block.shape[0], np.int16) if codes is None else codes)

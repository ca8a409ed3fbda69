"""The labelled set: the labelled rows in the forms that views read, and how they are held out."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import getitem

import numpy as np
from scipy.special import expit, gammaln

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.graph.pool import PoolBlock, attach
from ecb_dask.algorithms.graph.smoothing import Neighbourhood
from ecb_dask.algorithms.settings import MAX_FITTED_LABELS, SAMPLE_BYTES, rows_within
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Executor, Lazy, Rows, task, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, one_hot, ranks_within, stack_rows
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.kernels.folds import deal_folds, is_testable
from ecb_dask.kernels.ridge import PENALTIES, Ridges, Spectrum, fit_ridges
from ecb_dask.models.anchors import Anchors
from ecb_dask.models.coverage import check_classes_remain
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.labels import Labels

MAX_JUDGED = 2000  # labels that are held out in turn
MAX_JUDGED_SCORES = 200_000  # those labels × classes, for each candidate
LARGE_GROUP = 3  # times the median size, beyond which a group's further labels add no weight to a loss
LEAST_OF_A_GROUP = 100  # labels; a group's own are held out in one solve, which is cubic in them


@dataclass(frozen=True)
class LabelledSet:
    """The labelled rows that the views learn from, in a random order.

    The first `n_judged` are held out in turn, and are called the judged labels.
    """

    labels: Labels
    inputs: Inputs
    targets: Array  # one-hot
    units: Array  # labels with the same number are held out together
    n_judged: int
    smoothed: Matrix  # each one's landmark weights, averaged along the neighbour graph
    reference: Inputs  # a uniform sample of all rows
    unlabelled: Array  # which of the reference's rows have no label
    smoothed_reference: Matrix
    anchors: Anchors
    tabular: float
    seed: int
    by_batch: bool = False  # whether the units are batches, whose labels each still count as one

    @property
    def smoothed_points(self) -> Array:
        """The labelled rows' points, each moved towards its nearest anchors."""
        return self.anchors.smooth(self.inputs)

    @property
    def smoothed_reference_points(self) -> Array:
        return self.anchors.smooth(self.reference)

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def n_drawn(self) -> int:
        """How many times a row, or a group of rows, was chosen for labelling."""
        return len(self.units) if self.by_batch else self.n_units

    @property
    def sufficiency(self) -> float:
        """How nearly, from 0 to 1, there are enough labels for a view that has nothing else to go by."""
        return min(self.n_drawn / TUNING.enough_labels, 1)

    @property
    def testable(self) -> Array:
        """Which judged labels leave some of their class behind when held out. No view can get the others."""
        return is_testable(self.labels.codes, self.units)[: self.n_judged]

    @property
    def n_independent(self) -> float:
        """How many independent labels the testable ones are worth."""
        if self.by_batch:
            return float(self.testable.sum())
        return independent_labels(np.bincount(self.units[: self.n_judged], self.weights))

    @property
    def weights(self) -> Array:
        """Each judged label's weight in a held-out loss, which is 0 if it cannot be tested."""
        weights = self.testable.astype(np.float64)
        if not self.by_batch:
            weights[self.testable] = weights_by_group(self.units[: self.n_judged][self.testable])
        return weights

    def ridges(self, spectrum: Spectrum, design: Array, reference: Array) -> Ridges:
        """Fit ridge regressions to the labels, with each unit held out as a whole."""
        several = np.intersect1d(self.units[: self.n_judged], np.flatnonzero(np.bincount(self.units) > 1))
        folds = [np.flatnonzero(self.units == unit) for unit in several]
        return fit_ridges(spectrum, design, reference, self.targets, folds, self.n_judged)

    def cross_validated(
        self, train: Callable[[Array], tuple[Array, Array]], X: Array
    ) -> tuple[Array, Array, Array]:
        """Return the weights and bias that `train` gives for all labels, and its held-out scores.

        `train` takes a mask of the labels. Units are dealt to the folds class by class, so that no fold takes
        much of one class.
        """
        folds = deal_folds(self.labels.codes, self.units, TUNING.folds)
        held_out = np.empty(self.targets.shape, np.float32)
        for fold in np.unique(folds):
            weights, bias = train(folds != fold)
            held_out[folds == fold] = X[folds == fold] @ weights + bias
        return *train(folds >= 0), held_out[: self.n_judged, None]

    @property
    def ridge_priors(self) -> Array:
        """The prior of each candidate of `ridges`, which alternate between plain and standardised.

        Standardising takes the classes to be of one size, and the labels' counts give the odds of that.
        """
        counts = self.targets.mean(axis=0, dtype=np.float64) * self.n_drawn
        n, n_classes = self.n_drawn, len(counts)
        any_shares = gammaln(n_classes) + gammaln(counts + 1).sum() - gammaln(n + n_classes)
        even = 0.1 + expit(-n * np.log(n_classes) - any_shares) / 2  # people often label classes evenly
        priors = np.tile([1 - even, even], len(PENALTIES))
        return priors / priors.sum()


def weights_by_group(groups: Array) -> Array:
    """Return weights with a mean of 1, under which no group counts for more than `LARGE_GROUP` usual ones.

    A group's labels are right or wrong together. A stroke that corrects the map is wrong when held out, and
    by its pixels' number it would outvote all the other labels.
    """
    if not len(groups):
        return np.empty(0)
    _, owners, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = np.minimum(LARGE_GROUP * np.median(sizes) / sizes[owners], 1)
    return weights / weights.mean()


def independent_labels(sizes: Array) -> float:
    """Return how many independent labels some groups of these sizes are worth (Kish)."""
    return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1))


def thin_labels(labels: Labels, most: int, seed: int, even: float = 0.5) -> Labels:
    """Draw at most `most` labels at random, of which the share `even` is spread evenly over the classes.

    They stay in the order of their rows. A large group repeats itself, and is thinned first.
    """
    order = np.argsort(keyed_integers(seed, "labels", labels.rows))
    if labels.groups is not None:
        of_a_group = max(LEAST_OF_A_GROUP, MAX_JUDGED // len(np.unique(labels.groups)))
        class_in_group = labels.groups * np.int64(labels.n_classes) + labels.codes
        order = order[ranks_within(class_in_group[order]) < of_a_group]
    spare = ranks_within(labels.codes[order]) >= max(int(even * most) // labels.n_classes, 2)
    return labels.subset(np.sort(order[np.argsort(spare, kind="stable")[: max(most, 2 * labels.n_classes)]]))


def batches_to_hold_out(rows: Rows, labels: Labels, executor: Executor) -> Array | None:
    """Return each label's batch if whole batches are to be held out, or else None.

    That is done if most rows are in batches with no label, and other batches can stand for those. Where the
    rows' own batches have labels, holding out a whole one would overstate the error.
    """
    if rows.batch is None or labels.groups is not None:
        return None
    by_part = np.split(labels.rows, np.searchsorted(labels.rows, rows.batch.bounds[1:-1]))
    pieces = zip(rows.batch.parts, by_part, rows.batch.bounds, strict=False)
    taken = [task("batch", getitem, part, numbers - start) for part, numbers, start in pieces if len(numbers)]
    batches = np.concatenate(executor.compute(taken)).astype(np.int32)
    testable = is_testable(labels.codes, batches)
    covered = rows.batch.sizes[np.unique(batches)].sum() / rows.n_rows
    return batches if covered < 0.5 and testable.mean() > 0.5 else None


def read_labelled(rows: Rows, labels: Labels, seed: int) -> tuple[Labels, Lazy, list[tuple[Array, Lazy]]]:
    """Read the labelled rows in one pass. Return the labels that one task can learn from, and their rows.

    It also gives, in parts, the numbers and the rows of all labels.
    """
    most = rows_within(rows, MAX_FITTED_LABELS, 2 * SAMPLE_BYTES)
    thinned = thin_labels(labels, most, seed, even=0.05)
    pieces = np.split(labels.rows, range(most, len(labels.rows), most))
    parts = [(numbers, rows.take("labelled-rows", numbers)) for numbers in pieces]
    raw = [task("labelled-rows", getitem, part, np.isin(numbers, thinned.rows)) for numbers, part in parts]
    return thinned, tree_reduce("labelled-rows", stack_rows, raw), parts


def labelled_set(
    raw: Matrix,
    labels: Labels,
    labelled_rows: Array,
    embedding: Embedding,
    anchors: Anchors,
    smoothed_reference_points: Array,
    block: PoolBlock,
    near: Neighbourhood,
    seed: int,
    by_batch: bool,
) -> LabelledSet:
    """Build the `LabelledSet` from the `raw` rows and their `labels`.

    `labelled_rows` also has any other labels' rows, which the local view sees.
    """
    features, answered = embedding.space.scaling.features(raw)
    order = np.argsort(keyed_integers(seed, "labels", labels.rows))
    check_classes_remain(labels, answered)
    order = order[answered[order]]
    labels = labels.subset(order)
    units = np.arange(len(order))
    if labels.groups is not None:
        units = np.unique(labels.groups, return_inverse=True)[1]
    if units.max() == 0:
        raise InputError("all labels are in one group, so none can be held out: give finer groups, or none")

    inputs = embedding.inputs(features[order])
    reference = embedding.reference_inputs(smoothed_reference_points)
    for rows in (inputs, reference):
        rows.weights  # noqa: B018  Worked out here, once for all the views.
        anchors.placed(rows), anchors.smooth(rows)
    reference_rows = embedding.rows[: len(reference.points)]
    unlabelled = ~np.isin(reference_rows, labelled_rows)
    stride = max(len(block.names) // (10 * len(reference_rows)), 1)  # For statistics, a near node will do.
    return LabelledSet(
        labels=labels,
        inputs=inputs,
        targets=one_hot(labels.codes, labels.n_classes),
        units=units,
        n_judged=min(len(order), MAX_JUDGED, MAX_JUDGED_SCORES // labels.n_classes),
        smoothed=near.smoothed[attach(block, labels.rows, inputs.points)],
        reference=reference,
        unlabelled=unlabelled,
        smoothed_reference=near.smoothed[attach(block, reference_rows, reference.points, stride)],
        anchors=anchors,
        tabular=embedding.tabular,
        seed=seed,
        by_batch=by_batch,
    )

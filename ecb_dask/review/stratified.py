"""Draws a stratified sample of a few thousand rows in one pass, for suggestions, maps and regions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import embed
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows, tree_reduce
from ecb_dask.errors import InputError
from ecb_dask.inference.image import proba_at, surroundings_of
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.draws import generator, is_member, keyed_integers
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.labels import Labels
from ecb_dask.models.novelty import of_new_rows
from ecb_dask.models.prediction import NOVEL
from ecb_dask.models.space import Space

LABELLED = -1  # the stratum of the labelled rows
NOVEL_DEPTH = 8  # times the rows of any other: a small group may lie in one cell, and must show as a group
FAR_OUT = 0.9  # a new row whose distance from the fitted ones gives it more novelty lies beyond a gap


@dataclass(frozen=True)
class Reference:
    """The space and the landmarks that place rows, and the fitted model if there is one yet."""

    space: Space
    landmarks: Array
    model: Any = None

    @classmethod
    def of(cls, model: Any) -> "Reference":
        """Take them from a fitted model."""
        # The classic methods keep only their landmarks' points.
        return cls(model.space, getattr(model.landmarks, "points", model.landmarks), model)

    @classmethod
    def learn(cls, rows: Rows, missing: str, executor: Executor, seed: int) -> "Reference":
        """Learn them without labels, as the first stage of a default fit does."""
        found = embed(Stages(executor), rows, Settings(missing=missing, seed=seed))
        return cls(found.space, found.landmarks)


@dataclass(frozen=True)
class StratifiedSample:
    """A sample with about equally many rows from around each landmark, so that small groups are seen too.

    The novel rows around a landmark are a stratum of their own, and give more. Rows with no answer are left
    out.
    """

    rows: Array
    strata: Array
    points: Array
    proba: Array  # has no columns before there are labels
    novelty: Array
    apart: Array  # whether a gap makes it novel, and not only its distance from the labels
    totals: Array  # how many of the data's rows each stratum has
    n_labels: int
    new: bool = False  # whether the rows are other than the fitted ones

    @property
    def labelled(self) -> Array:
        return self.strata == LABELLED

    @property
    def weights(self) -> Array:
        """The number of unlabelled rows that each sampled row stands for."""
        weights, strata = np.zeros(len(self.rows)), self.strata[~self.labelled]
        weights[~self.labelled] = self.totals[strata] / np.bincount(strata)[strata]
        return weights

    def subset(self, chosen: Array) -> "StratifiedSample":
        return replace(self, **{name: getattr(self, name)[chosen] for name in _PER_ROW})


_PER_ROW = ("rows", "strata", "points", "proba", "novelty", "apart")


@dataclass(frozen=True)
class _Plan:
    size: int
    seed: int
    uniform: bool
    labelled: Array
    marked: Array  # the labelled rows that join the sample
    n_rows: int
    n_scanned: int
    new: bool

    def scanned(self, rows: Array) -> Array:
        return is_member(self.seed, "scanned", self.n_rows, self.n_scanned, rows) | np.isin(rows, self.marked)

    def kept(self, rows: Array, strata: Array) -> Array:
        """Return the positions of each stratum's first rows, in a random order that is fixed for each row.

        So the blocks' samples can be joined in any grouping with the same result.
        """
        order = np.lexsort((keyed_integers(self.seed, "panel", rows), strata))
        ranks = np.empty(len(rows), np.int64)
        ranks[order] = np.arange(len(rows)) - np.searchsorted(strata[order], strata[order])
        ranks[strata % 2 == 1] //= NOVEL_DEPTH
        free = np.sort(ranks[strata != LABELLED])
        depth = free[self.size - 1] if len(free) > self.size else len(rows)
        return np.flatnonzero((ranks <= depth) | (strata == LABELLED))


def draw_stratified(
    rows: Rows,
    reference: Reference,
    labels: Labels | None,
    size: int,
    executor: Executor,
    seed: int,
    uniform: bool = False,
    among: int | None = None,
) -> StratifiedSample:
    """Draw at least `size` unlabelled rows, if there are so many, and up to a quarter as many labelled.

    `uniform` makes all unlabelled rows one stratum. With `among`, only so many random rows are looked at, and
    the totals are estimates.
    """
    labelled = np.empty(0, np.int64) if labels is None else labels.rows
    if len(labelled) and labelled[-1] >= rows.n_rows:
        raise InputError(
            f"X has {rows.n_rows:,} rows, but row {labelled[-1]} has a label; give the fitted data."
        )
    marked = generator(seed, "marked").permutation(labelled)[: size // 4]
    n_scanned = min(among or rows.n_rows, rows.n_rows)
    plan = _Plan(size, seed, uniform, labelled, marked, rows.n_rows, n_scanned, rows.new is True)
    parts = rows.map("stratify", _stratify_block, reference, plan)
    [sample] = executor.compute([tree_reduce("stratify", partial(_join, plan), parts)], watch=parts)
    sample = replace(sample, totals=sample.totals * (plan.n_rows / plan.n_scanned), new=plan.new)
    if (surroundings := surroundings_of(reference.model, rows)) is not None and len(sample.rows):
        [proba] = executor.compute([proba_at(rows, reference.model, surroundings, sample.rows)])
        return replace(sample, proba=proba)
    return sample


def _stratify_block(block: Matrix, start: int, reference: Reference, plan: _Plan) -> StratifiedSample:
    features, answered = reference.space.scaling.features(block, start)
    rows = start + np.arange(len(answered))
    if plan.n_scanned < plan.n_rows:
        scanned = np.flatnonzero(plan.scanned(rows))
        features, answered, rows = features[scanned], answered[scanned], rows[scanned]
    inputs = Inputs(features, reference.space, reference.landmarks)
    novelty = by_gaps = np.zeros(len(rows), np.float32)
    if reference.model is not None:
        novelty, by_gaps = reference.model.novelty.of(inputs), reference.model.novelty.by_gaps(inputs)
        if plan.new and (usual := reference.model.novelty.usual) is not None:
            unusual = usual.novelty(features)
            novelty, by_gaps = of_new_rows(novelty, unusual), np.maximum(by_gaps, unusual > FAR_OUT)
    strata = np.zeros_like(rows) if plan.uniform else 2 * inputs.among_landmarks[1] + (novelty > NOVEL)
    free = answered & ~np.isin(rows, plan.labelled)
    totals = np.bincount(strata[free], minlength=2 * len(reference.landmarks))
    strata[~free] = LABELLED
    kept = np.flatnonzero(free | answered & np.isin(rows, plan.marked))
    kept = kept[plan.kept(rows[kept], strata[kept])]
    proba = np.empty((len(kept), 0), np.float32)
    if reference.model is not None:
        # A block with nothing to keep still has to say how many classes there are.
        asked = block[rows[kept] - start] if len(kept) else block[:1]
        proba = reference.model.predict(asked).proba[: len(kept)]
    found = rows[kept], strata[kept], inputs.points[kept], proba, novelty[kept], by_gaps[kept] > NOVEL
    return StratifiedSample(*found, totals, len(plan.labelled))


def _join(plan: _Plan, parts: list[StratifiedSample]) -> StratifiedSample:
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_ROW
    }
    joined = StratifiedSample(
        **columns, totals=np.sum([part.totals for part in parts], axis=0), n_labels=len(plan.labelled)
    )
    return joined.subset(plan.kept(joined.rows, joined.strata))

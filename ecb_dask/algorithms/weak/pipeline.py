"""A fit with imperfect sources or class names: the steps that go around the fit of the trusted labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import embed
from ecb_dask.algorithms.labelled import MAX_JUDGED, thin_labels
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.weak.assessment import CoreFit, join_opinions
from ecb_dask.algorithms.weak.sample import draw_rows
from ecb_dask.algorithms.weak.sources import Words
from ecb_dask.algorithms.weak.teaching import WeakSample, deal_folds, prepare, surest_labels, teach
from ecb_dask.blocks import Lazy, Rows, share, task
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.image import proba_at, surroundings_of
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.space import Space

Fit = Callable[[Stages, Rows, Labels, Settings], Fitted]


def fit_weak(stages: Stages, rows: Rows, labels: Labels, settings: Settings, fit: Fit) -> Fitted:
    """`rows.weak` has the sources, and `fit` is the fit of trusted labels, for a table or for an image."""
    assert rows.weak is not None
    executor, has_truth = stages.executor, len(np.unique(labels.codes)) > 1
    if has_truth:
        fitted, known = _fit_core(stages, rows, labels, settings, fit)
        core = cast(ECBModel, fitted.model)
        judged, space = core.assessment.judged, core.space
        trusted = replace(
            judged, codes=np.flatnonzero(known)[judged.codes].astype(np.int32), classes=labels.classes
        )
    else:
        trusted, space = thin_labels(labels, MAX_JUDGED, settings.seed), embed(stages, rows, settings).space

    with stages.stage("weak labels"):
        sample, raw, uniform = _sample(stages, rows, trusted, space, settings.seed)
        places, folds = np.searchsorted(sample.rows, trusted.rows), deal_folds(trusted)
        shared, kept = share(sample), [folds >= 0, *(folds != fold for fold in np.unique(folds) if has_truth)]
        lessons = [task("teach", teach, shared, places[own], trusted.codes[own]) for own in kept]
        taught, *without_fold = executor.compute(lessons, watch=lessons)

    if not has_truth:
        # The core still says which rows are novel, and on an image it brings in the surroundings.
        fitted, known = _fit_core(
            stages, rows, surest_labels(sample, taught, labels, settings.seed), settings, fit
        )
        core = cast(ECBModel, fitted.model)
    with stages.stage("blend"):
        unlabelled = np.flatnonzero(uniform & sample.answered & ~np.isin(sample.rows, labels.rows))
        others = unlabelled if len(unlabelled) else np.flatnonzero(sample.answered)
        [proba] = executor.compute([_core_proba(rows, core, raw[others], sample.rows[others])])
        if not known.all():  # The rows of a class with no label are far from all labels, and are not novel.
            reached = np.zeros_like(core.novelty.unreached)
            core = replace(core, novelty=replace(core.novelty, unreached=reached, label_distances=None))
        judged_only = np.full(len(places), has_truth)
        given = CoreFit(core, known, trusted.subset(judged_only), places[judged_only], folds, others, proba)
        model = join_opinions(sample, given, taught, without_fold, rows.weak, settings)
    return fitted._replace(model=model)


def _fit_core(
    stages: Stages, rows: Rows, labels: Labels, settings: Settings, fit: Fit
) -> tuple[Fitted, Array]:
    """The fit of the classes that have a label, and which those are. Shares and weights are applied later."""
    known = np.bincount(labels.codes, minlength=labels.n_classes) > 0
    own = replace(
        labels, codes=(known.cumsum() - 1)[labels.codes].astype(np.int32), classes=labels.classes[known]
    )
    return fit(stages, rows, own, replace(settings, class_prior=None, class_weight=None)), known


def _sample(
    stages: Stages, rows: Rows, trusted: Labels, space: Space, seed: int
) -> tuple[WeakSample, Matrix, Array]:
    """The sample, its rows as they were read, and which of them are a uniform sample of all."""
    assert rows.weak is not None
    weak, executor = rows.weak, stages.executor
    spoken, uniform = draw_rows(rows, trusted.n_classes, executor, seed)
    numbers = np.unique(np.concatenate([spoken, uniform, trusted.rows]))
    raw, votes = rows.take("weak-labels", numbers), weak.take(numbers, rows.bounds)
    vectors = [weak.prototypes.get(code) for code in range(trusted.n_classes)]
    sample = task(
        "teach", prepare, numbers, raw, votes, Words(weak.sources, weak.classes), vectors, space, seed
    )
    found, matrix = executor.compute([sample, raw])
    return found, matrix, np.isin(numbers, uniform)


def _core_proba(rows: Rows, core: ECBModel, raw: Matrix, numbers: Array) -> Lazy:
    if (surroundings := surroundings_of(core, rows)) is not None:
        return proba_at(rows, core, surroundings, numbers)
    return task("blend", getattr, task("blend", core.predict, raw), "proba")

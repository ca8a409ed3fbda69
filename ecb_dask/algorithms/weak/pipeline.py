"""A fit with imperfect sources or class names: the steps that go around the fit of the trusted labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import embed
from ecb_dask.algorithms.labelled import MAX_JUDGED, thin_labels
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.weak.assessment import Study, join_opinions
from ecb_dask.algorithms.weak.sample import draw_rows
from ecb_dask.algorithms.weak.sources import Words
from ecb_dask.algorithms.weak.teaching import prepare, reweighed, surest_labels, teach
from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.blocks import Rows, task
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.image import proba_at, surroundings_of
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.space import Space

Fit = Callable[[Stages, Rows, Labels, Settings], Fitted]


def fit_weak(stages: Stages, rows: Rows, labels: Labels, settings: Settings, fit: Fit) -> Fitted:
    """Fit the trusted labels, teach a student of the sources and one of the names, and blend them all.

    `rows.weak` has the sources. `fit` fits trusted labels, of a table or an image; its model is the core.
    """
    if len(np.unique(labels.codes)) > 1:
        fitted, known = _fit_core(stages, rows, labels, settings, fit)
        core = cast(ECBModel, fitted.model)
        codes = np.flatnonzero(known)[core.assessment.judged.codes].astype(np.int32)
        judged = replace(core.assessment.judged, codes=codes, classes=labels.classes)
        study, raw = _study(stages, rows, labels, judged, core.space, settings.seed)
    else:
        # Nothing can be held out. The core is still needed, for novelty and for an image's surroundings.
        space, judged = embed(stages, rows, settings).space, labels.subset(labels.rows < 0)
        study, raw = _study(stages, rows, labels, judged, space, settings.seed)
        stand_ins = surest_labels(study.sample, study.taught, labels, settings.seed)
        fitted, known = _fit_core(stages, rows, stand_ins, settings, fit)
        core = cast(ECBModel, fitted.model)
    with stages.stage("blend"):
        if (surroundings := surroundings_of(core, rows)) is not None:
            asked = proba_at(rows, core, surroundings, study.sample.rows[study.others])
        else:
            asked = task("blend", getattr, task("blend", core.predict, raw[study.others]), "proba")
        [by_core] = stages.executor.compute([asked])
        if not known.all():  # The rows of a class with no label are far from all labels, and are not novel.
            reached = np.zeros_like(core.novelty.unreached)
            core = replace(core, novelty=replace(core.novelty, unreached=reached, label_distances=None))
        return fitted._replace(model=join_opinions(study, core, known, by_core, rows, settings))


def _fit_core(
    stages: Stages, rows: Rows, labels: Labels, settings: Settings, fit: Fit
) -> tuple[Fitted, Array]:
    """The fit of the classes that have a label, and which those are. Shares and weights are applied later."""
    known = np.bincount(labels.codes, minlength=labels.n_classes) > 0
    codes = (known.cumsum() - 1)[labels.codes].astype(np.int32)
    present = replace(labels, codes=codes, classes=labels.classes[known])
    return fit(stages, rows, present, replace(settings, class_prior=None, class_weight=None)), known


def _study(
    stages: Stages, rows: Rows, labels: Labels, judged: Labels, space: Space, seed: int
) -> tuple[Study, Matrix]:
    """Draw a sample and teach the students on it. Return the study, and the sample's rows as they were read.

    The `judged` labels teach, and are held out by folds. If there are none, any other `labels` teach.
    """
    assert rows.weak is not None
    weak, executor = rows.weak, stages.executor
    teachers = judged if len(judged.rows) else thin_labels(labels, MAX_JUDGED, seed)
    with stages.stage("weak labels"):
        spoken, uniform = draw_rows(rows, labels.n_classes, executor, seed)
        numbers = np.unique(np.concatenate([spoken, uniform, teachers.rows]))
        raw, votes = rows.take("weak-labels", numbers), weak.take(numbers, rows.bounds)
        words = Words(weak.sources, weak.classes, all(any(map(str.isalpha, str(w))) for w in weak.words))
        vectors = [weak.prototypes.get(code) for code in range(labels.n_classes)]
        prepared = task("teach", prepare, numbers, raw, votes, words, vectors, space, seed)

        weighed = task("teach", reweighed, prepared, Trusted.of(teachers, numbers))
        folds = Trusted.of(judged, numbers).folds()
        parts = [weighed, *(task("teach", Trusted.subset, weighed, ~fold) for fold in folds)]
        lessons = [task("teach", teach, prepared, part) for part in parts]
        # The students are large, and the driver needs only what they learnt.
        light = task("teach", partial(replace, prototypes=None, student=None), prepared)
        sample, matrix, trusted, *taught = executor.compute([light, raw, weighed, *lessons], watch=lessons)
    unlabelled = sample.answered & np.isin(numbers, np.setdiff1d(uniform, labels.rows))
    others = np.flatnonzero(unlabelled if unlabelled.any() else sample.answered)
    return Study(
        sample, judged, trusted.subset(slice(len(judged.rows))), others, taught[0], taught[1:]
    ), matrix

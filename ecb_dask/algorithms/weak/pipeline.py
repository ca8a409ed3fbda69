"""A fit with imperfect sources or class names: the steps that go around the fit of the trusted labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ecb_dask.algorithms.embedding.landmarks import embed
from ecb_dask.algorithms.labelled import MAX_JUDGED, thin_labels
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.weak.assessment import CoreFit, join_opinions
from ecb_dask.algorithms.weak.sample import draw_rows
from ecb_dask.algorithms.weak.sources import Words
from ecb_dask.algorithms.weak.teaching import Taught, WeakSample, prepare, reweighed, surest_labels, teach
from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.blocks import Rows, task
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.image import proba_at, surroundings_of
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.space import Space

Fit = Callable[[Stages, Rows, Labels, Settings], Fitted]


class Study(NamedTuple):
    """A sample of the rows, and what was learnt on it: with all trusted labels, and without each fold."""

    sample: WeakSample
    raw: Matrix  # its rows as they were read
    uniform: Array  # which of them are a uniform sample of all rows
    trusted: Trusted
    taught: Taught
    without_fold: list[Taught]


def fit_weak(stages: Stages, rows: Rows, labels: Labels, settings: Settings, fit: Fit) -> Fitted:
    """Fit the trusted labels, teach a student of the sources and one of the names, and blend them all.

    `rows.weak` has the sources. `fit` fits trusted labels, of a table or an image; its model is the core.
    """
    if len(np.unique(labels.codes)) > 1:
        fitted, known = _fit_core(stages, rows, labels, settings, fit)
        core = cast(ECBModel, fitted.model)
        codes = np.flatnonzero(known)[core.assessment.judged.codes].astype(np.int32)
        judged = replace(core.assessment.judged, codes=codes, classes=labels.classes)
        study = _study(stages, rows, judged, core.space, settings.seed, hold_out=True)
    else:
        # Nothing can be held out. The core is still needed, for novelty and for an image's surroundings.
        space, judged = embed(stages, rows, settings).space, labels.subset(labels.rows < 0)
        thinned = thin_labels(labels, MAX_JUDGED, settings.seed)
        study = _study(stages, rows, thinned, space, settings.seed, hold_out=False)
        stand_ins = surest_labels(study.sample, study.taught, labels, settings.seed)
        fitted, known = _fit_core(stages, rows, stand_ins, settings, fit)
    with stages.stage("blend"):
        assert rows.weak is not None
        by_core = _ask_core(stages, rows, cast(ECBModel, fitted.model), known, labels, judged, study)
        model = join_opinions(study.sample, by_core, study.taught, study.without_fold, rows.weak, settings)
    return fitted._replace(model=model)


def _fit_core(
    stages: Stages, rows: Rows, labels: Labels, settings: Settings, fit: Fit
) -> tuple[Fitted, Array]:
    """The fit of the classes that have a label, and which those are. Shares and weights are applied later."""
    known = np.bincount(labels.codes, minlength=labels.n_classes) > 0
    codes = (known.cumsum() - 1)[labels.codes].astype(np.int32)
    present = replace(labels, codes=codes, classes=labels.classes[known])
    return fit(stages, rows, present, replace(settings, class_prior=None, class_weight=None)), known


def _study(stages: Stages, rows: Rows, labels: Labels, space: Space, seed: int, hold_out: bool) -> Study:
    """Draw a sample, and teach the students on it: with all the trusted labels, and without each fold."""
    assert rows.weak is not None
    weak, executor = rows.weak, stages.executor
    with stages.stage("weak labels"):
        spoken, uniform = draw_rows(rows, labels.n_classes, executor, seed)
        numbers = np.unique(np.concatenate([spoken, uniform, labels.rows]))
        raw, votes = rows.take("weak-labels", numbers), weak.take(numbers, rows.bounds)
        are_names = np.array([any(map(str.isalpha, str(word))) for word in weak.words], bool)
        words = Words(weak.sources, weak.classes, are_names)
        vectors = [weak.prototypes.get(code) for code in range(labels.n_classes)]
        prepared = task("teach", prepare, numbers, raw, votes, words, vectors, space, seed)

        given = Trusted.of(labels, numbers)
        trusted, folds = task("teach", reweighed, prepared, given), given.folds()
        held_out = np.unique(folds).tolist() if hold_out else []
        others = [task("teach", Trusted.subset, trusted, folds != fold) for fold in held_out]
        lessons = [task("teach", teach, prepared, part) for part in (trusted, *others)]
        light = task("teach", WeakSample.without_students, prepared)
        sample, matrix, weighed, *taught = executor.compute([light, raw, trusted, *lessons], watch=lessons)
    return Study(sample, matrix, np.isin(numbers, uniform), weighed, taught[0], taught[1:])


def _ask_core(
    stages: Stages, rows: Rows, core: ECBModel, known: Array, labels: Labels, judged: Labels, study: Study
) -> CoreFit:
    """The core's probabilities for a uniform sample of the unlabelled rows; or of all, if none is left."""
    sample = study.sample
    unlabelled = study.uniform & sample.answered & ~np.isin(sample.rows, labels.rows)
    others = np.flatnonzero(unlabelled if unlabelled.any() else sample.answered)
    if (surroundings := surroundings_of(core, rows)) is not None:
        asked = proba_at(rows, core, surroundings, sample.rows[others])
    else:
        asked = task("blend", getattr, task("blend", core.predict, study.raw[others]), "proba")
    [proba] = stages.executor.compute([asked])
    if not known.all():  # The rows of a class with no label are far from all labels, and are not novel.
        reached = np.zeros_like(core.novelty.unreached)
        core = replace(core, novelty=replace(core.novelty, unreached=reached, label_distances=None))
    trusted = study.trusted if study.without_fold else study.trusted.subset(slice(0))
    return CoreFit(core, known, judged, trusted, others, proba, rows.n_rows)

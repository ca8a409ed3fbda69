"""Efficient Cluster-based Boosting (Soares 2014, Algorithm 4): the stages, in order."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.boosting.rounds import Learner, boost
from ecb_dask.algorithms.boosting.state import boosting_states
from ecb_dask.algorithms.evidence.calibration import calibrate
from ecb_dask.algorithms.evidence.initial import InitialModel, from_clusters, from_views
from ecb_dask.algorithms.evidence.labelled import labelled_set, thin_labels
from ecb_dask.algorithms.settings import MAX_FITTED_LABELS, SAMPLE_BYTES, Settings, rows_within
from ecb_dask.algorithms.stages import Stages, checkpoint_key
from ecb_dask.algorithms.structure import Structure, learn_structure
from ecb_dask.blocks import Executor, Rows, share, task
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.assessment import History
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.scorers import RBFNetwork

LEAST_TRUST = 0.1


def fit_ecb(rows: Rows, labels: Labels, settings: Settings, stages: Stages) -> ECBModel:
    # Landmarks, their spectral clusters Q, and the pool's neighbours.
    structure = learn_structure(rows, settings, stages, labels.n_classes)

    # Lines 1 to 4: the ensemble's start.
    key = checkpoint_key("evidence", structure.key, labels, replace(settings, n_estimators=0))
    start = stages.run("evidence", key, lambda: _start(rows, labels, structure, settings, stages.executor))

    # Lines 5 to 15: the rounds.
    learners_key = checkpoint_key("learners", key, settings.n_estimators)
    key = checkpoint_key("rounds", learners_key)
    ensemble, history, sharpness, offsets = stages.run(
        "rounds", key, lambda: _rounds(rows, structure, start, settings, stages, learners_key)
    )
    return ECBModel(
        space=structure.survey.space,
        landmarks=structure.landmarks,
        start=start.blend,
        ensemble=ensemble,
        sharpness=sharpness,
        offsets=offsets,
        novelty=start.novelty,
        assessment=start.assessment,
        history=history,
    )


def _start(
    rows: Rows, labels: Labels, structure: Structure, settings: Settings, executor: Executor
) -> InitialModel:
    labels = thin_labels(labels, rows_within(rows, MAX_FITTED_LABELS, 2 * SAMPLE_BYTES), settings.seed)
    block, near, views = structure.pool[0], structure.neighbourhoods[0], structure.views
    raw = rows.take("labelled-rows", labels.rows)
    given = task("labelled-rows", labelled_set, raw, labels, structure.survey, block, near, settings.seed)
    fits = [task("fit-view", view.fit, given) for view in views]
    if settings.structure == "auto":
        start = task("evidence", from_views, views, fits, given)
    else:
        start = task(
            "train-rbfn", from_clusters, views, fits, given, block, share(structure.clusters), settings
        )
    return executor.compute([start], watch=fits)[0]


def _rounds(
    rows: Rows, structure: Structure, start: InitialModel, settings: Settings, stages: Stages, key: str
) -> tuple[RBFNetwork | None, History, float, Array]:
    distrusted = start.assessment.trust < LEAST_TRUST
    if distrusted:
        settings = replace(settings, n_estimators=0)
    history = History(np.empty(0), np.empty(0), "n_estimators was reached")
    learners: list[Learner] = []
    sharpness, offsets = 1.0, np.zeros(start.labels.n_classes, np.float32)
    if settings.n_estimators or settings.class_prior is not None:
        scores = boosting_states(rows, structure, start, settings, stages.executor)
        learners, history = boost(scores, settings, stages, key)
        arguments = structure.pool[0], scores.of(0, learners), start.assessment, settings
        sharpness, offsets = stages.executor.compute([task("calibrate", calibrate, *arguments)])[0]
    if distrusted:
        history = replace(history, stop_reason="the labels do not bear the neighbours out")
    ensemble = RBFNetwork.joined([learner.network for learner in learners]) if learners else None
    return ensemble, history, sharpness, offsets

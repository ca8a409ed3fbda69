"""The last step: make the model as sure of itself as the held-out labels allow, and meet known shares."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from ecb_dask.algorithms.boosting.ensemble import Ensemble
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.structure import Structure
from ecb_dask.blocks import single_thread
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.loss import share_offsets, softmax
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.landmarks import Landmarks

WIDEST_FACTOR = 10  # between the scores before and after


@single_thread()
def calibrate(
    structure: Structure, initial: InitialModel, ensemble: Ensemble, settings: Settings
) -> ECBModel:
    embedding, assessment = structure.embedding, initial.assessment
    model = ECBModel(
        space=embedding.space,
        landmarks=Landmarks(embedding.landmarks, structure.pool.gram.sum(axis=1)),
        initial=initial.blend,
        ensemble=ensemble.network,
        inverse_temperature=1.0,
        offsets=np.zeros(initial.labels.n_classes, np.float32),
        novelty=initial.novelty,
        assessment=assessment,
        history=ensemble.history,
    )
    scores = model.scores(embedding.inputs(embedding.features))
    if settings.structure == "auto":  # The thesis's structure estimates only its first pseudo-labels' error.
        n = len(assessment.held_out)
        accuracy = (n * (1 - assessment.estimated_error) + 0.5) / (n + 1)  # Jeffreys's prior
        model = replace(model, inverse_temperature=inverse_temperature_for(scores, accuracy))
    if settings.class_prior is not None:
        model = replace(
            model, offsets=share_offsets(model.inverse_temperature * scores, settings.class_prior)
        )
    return model


def inverse_temperature_for(scores: Array, confidence: float) -> float:
    """The one at which the mean confidence is nearest to `confidence`."""

    def gap(log_factor: float) -> float:
        return abs(float(softmax(np.float32(np.exp(log_factor)) * scores).max(axis=1).mean()) - confidence)

    return float(np.exp(minimize_scalar(gap, bounds=np.log([1 / WIDEST_FACTOR, WIDEST_FACTOR])).x))

"""The last step: make the model as sure of itself as the held-out labels allow, and set the class shares."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from ecb_dask.algorithms.boosting.ensemble import Ensemble
from ecb_dask.algorithms.evidence.estimate import LOG_FACTORS
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.structure import Structure
from ecb_dask.blocks import single_thread
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.landmarks import Landmarks


@single_thread()
def calibrate(
    structure: Structure, initial: InitialModel, ensemble: Ensemble, settings: Settings
) -> ECBModel:
    embedding, belief = structure.embedding, initial.belief
    assessment = belief.assessed(initial.assessment, settings)
    if (ensemble.history.n_linked or 0) > structure.pool.membership.size:
        # No label was held out of a large pool's graph, which can remove most of the initial model's error.
        low, high = assessment.error_interval
        assessment = replace(assessment, error_interval=(low * (1 - assessment.graph_weight), high))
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
    scores = model.scores(embedding.reference_inputs(structure.clustering.smoothed_reference))
    # The rounds sharpen the scores, and no label was held out of them.
    confidence = (1 - belief.unseen) * softmax(belief.scores).max(axis=1).mean()
    factor = inverse_temperature_for(scores, confidence) if settings.structure == "auto" else 1.0
    offsets = np.add(*replace(belief, scores=factor * scores).offsets(settings))
    return replace(model, inverse_temperature=factor, offsets=offsets)


def inverse_temperature_for(scores: Array, confidence: float) -> float:
    """The one at which the mean confidence is nearest to `confidence`."""

    def gap(log_factor: float) -> float:
        return abs(float(softmax(np.float32(np.exp(log_factor)) * scores).max(axis=1).mean()) - confidence)

    return float(np.exp(minimize_scalar(gap, bounds=LOG_FACTORS).x))

"""The last step: set the confidence and the class shares, and estimate the error of the answers."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.boosting.ensemble import Ensemble
from ecb_dask.algorithms.evidence.belief import LEAST_ROWS, Belief
from ecb_dask.algorithms.evidence.estimate import error_interval, inverse_temperature_for
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.answers import Propagated
from ecb_dask.algorithms.graph.parts import WholePool
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.structure import Structure
from ecb_dask.blocks import share, single_thread, task
from ecb_dask.inference.answers import AnsweredRows, Fitted, GraphAnswers
from ecb_dask.kernels.arrays import Array, one_hot, stochastic_rows
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.landmarks import Landmarks
from ecb_dask.models.scorers import log_scores


@single_thread()
def calibrate(
    initial: InitialModel, pool: WholePool, propagated: Propagated, ensemble: Ensemble, settings: Settings
) -> Fitted:
    belief, structure = initial.belief, pool.structure
    model = uncalibrated_model(structure, initial, ensemble)
    assessment, answers, doubt = belief.assessed(initial.assessment, settings), None, belief.doubt
    if propagated.blocks:
        # The cluster view rests on the landmarks' graph, and says nothing for the rows' own.
        trusted = max(assessment.graph_weight - assessment.view_weights["cluster"], 0)
        doubt *= doubt_left(belief, propagated, trusted)
        if len(propagated.after) >= LEAST_ROWS:
            scores = log_scores(propagated.after)
        else:  # Nearly every row has a label.
            scores = belief.scores / belief.inverse_temperature
        answers = _calibrated_answers(pool, propagated, *_rescaled(belief, scores, doubt, settings))
        # The belief itself allows for the unseen classes, so its own scores must not.
        of_answers = replace(belief, scores=np.float32(inverse_temperature_for(scores, 1 - doubt)) * scores)
        found = of_answers.assessed(assessment, settings)
        # No label was held out of the graph. Its gain may not be real, and a large pool's may be far more.
        bounds = [*found.error_interval, *assessment.error_interval]
        if pool.size > structure.pool.membership.size and belief.n_labels:
            bounds += error_interval(found.estimated_error * (1 - found.graph_weight), belief.n_labels)[:1]
        assessment = replace(found, error_interval=(min(bounds), max(bounds)))
    scores = model.scores(structure.embedding.reference_inputs(structure.learnt.smoothed_reference))
    factor, offsets = _rescaled(belief, scores, doubt if ensemble.network else belief.doubt, settings)
    return Fitted(replace(model, inverse_temperature=factor, offsets=offsets, assessment=assessment), answers)


def uncalibrated_model(structure: Structure, initial: InitialModel, ensemble: Ensemble) -> ECBModel:
    return ECBModel(
        space=structure.embedding.space,
        landmarks=Landmarks(structure.embedding.landmarks, structure.pool.gram.sum(axis=1)),
        initial=initial.scorer.blend,
        ensemble=ensemble.network,
        inverse_temperature=1.0,
        offsets=np.zeros(initial.labels.n_classes, np.float32),
        novelty=initial.novelty,
        assessment=initial.assessment,
        history=ensemble.history,
    )


def doubt_left(belief: Belief, propagated: Propagated, graph_weight: float) -> float:
    """Return the share of the initial model's errors that propagation is expected to leave.

    The graph puts a row among others of its new class. A change is worth what the initial model believes of
    those rows: their mean probability of the new class, less that of the old.
    """
    if not len(propagated.after):
        return 1
    before = softmax(belief.inverse_temperature * log_scores(propagated.before))
    old, new = before.argmax(axis=1), propagated.after.argmax(axis=1)
    typical = stochastic_rows(one_hot(new, before.shape[1]).T @ before)
    gain = graph_weight * np.maximum(typical[new, new] - typical[new, old], 0).mean()
    return float(np.exp(-gain / max(belief.doubt, 1e-6)))


def _rescaled(belief: Belief, scores: Array, doubt: float, settings: Settings) -> tuple[float, Array]:
    """Return the inverse temperature that leaves `doubt` in sharpened scores, and their offsets."""
    factor = inverse_temperature_for(scores, (1 - belief.unseen) * (1 - doubt))
    return factor, np.add(*replace(belief, scores=np.float32(factor) * scores).offsets(settings))


def _calibrated_answers(
    pool: WholePool, propagated: Propagated, factor: float, offsets: Array
) -> GraphAnswers:
    blocks = [task("answers", _calibrated, block, factor, offsets) for block in propagated.blocks]
    if len(pool.regions) > 1:
        return GraphAnswers(blocks, pool.bounds)
    at_hand = pool.executor.compute(blocks)  # They are few, and can then outlive the cluster.
    complete = sum(len(block.rows) for block in at_hand) == pool.data.n_rows
    return GraphAnswers(list(map(share, at_hand)), pool.bounds, bool(complete))


def _calibrated(answered: AnsweredRows, factor: float, offsets: Array) -> AnsweredRows:
    return replace(answered, proba=softmax(np.float32(factor) * log_scores(answered.proba) + offsets))

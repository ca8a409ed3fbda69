"""The rounds as a step of the fit."""

import numpy as np

from ecb_dask.algorithms.boosting.rounds import boost
from ecb_dask.algorithms.boosting.state import boosting_states
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.structure import Structure
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Rows
from ecb_dask.models.assessment import History
from ecb_dask.models.scorers import RBFNetwork
from ecb_dask.models.stored import stored


@stored("ensemble")
class Ensemble:
    network: RBFNetwork | None  # all the learners, each times its ηβ
    history: History


@stage("rounds")
def train_ensemble(
    stages: Stages, rows: Rows, structure: Structure, initial: InitialModel, settings: Settings
) -> Ensemble:
    if initial.assessment.graph_weight < TUNING.least_graph_weight:
        return Ensemble(None, History(np.empty(0), np.empty(0), "the labels do not bear the neighbours out"))
    if settings.n_estimators == 0:
        return Ensemble(None, History(np.empty(0), np.empty(0), "n_estimators was reached"))
    scores = boosting_states(rows, structure, initial, settings, stages.executor)
    learners, history = boost(scores, settings, stages, f"learners-{stages.key}")
    return Ensemble(RBFNetwork.joined([learner.network for learner in learners]), history)

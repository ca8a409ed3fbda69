"""The rounds as a step of the fit."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.boosting.dealt import dealt_states
from ecb_dask.algorithms.boosting.rounds import Learner, boost
from ecb_dask.algorithms.boosting.state import boosting_states
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.large_pool import LargePool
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
    stages: Stages,
    rows: Rows,
    structure: Structure,
    initial: InitialModel,
    pool: LargePool,
    settings: Settings,
) -> Ensemble:
    learners: list[Learner] = []
    if initial.assessment.graph_weight < TUNING.least_graph_weight:
        reason = "the labels do not bear the neighbours out"
    elif settings.n_estimators == 0:
        reason = "n_estimators was reached"
    else:
        if pool.parts is None or pool.answers is None:
            scores = boosting_states(rows, structure, initial, settings, stages.executor)
        else:
            settings = _grown(settings, pool.size / structure.pool.membership.size)
            scores = dealt_states(pool.parts, pool.answers, initial, settings.seed)
        learners, reason = boost(scores, settings, stages, f"learners-{stages.key}")
    network = RBFNetwork.joined([learner.network for learner in learners]) if learners else None
    losses, changed = (np.array([getattr(one, name) for one in learners]) for name in ("loss", "changed"))
    return Ensemble(network, History(losses, changed, reason, pool.size, pool.limit))


def _grown(settings: Settings, times_the_rows: float) -> Settings:
    """A larger graph draws finer borders, which take more centres, and more rows to place them."""
    growth = min(np.sqrt(times_the_rows), TUNING.learner_growth)
    sample_size, n_centers = round(settings.sample_size * growth**2), round(settings.n_centers * growth)
    return replace(settings, sample_size=sample_size, n_centers=n_centers)

"""The rounds as a step of the fit: they teach the model the graph's answers, so that new rows gain too.

The pool's rows are dealt at random into blocks that are each one round's uniform sample. A learner is applied
only to the blocks that later rounds take.
"""

import numpy as np

from ecb_dask.algorithms.boosting.rounds import BoostingState, Learner, boost
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.answers import Propagated
from ecb_dask.algorithms.graph.parts import Part, WholePool
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.blocks import share, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.inference.answers import AnsweredRows
from ecb_dask.kernels.arrays import Array, one_hot, stochastic_rows
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.models.assessment import History
from ecb_dask.models.scorers import RBFNetwork, log_scores
from ecb_dask.models.stored import stored

N_BLOCKS = 12  # of a round's size; a block that is used again is first caught up, so more would cost time


@stored("ensemble")
class Ensemble:
    network: RBFNetwork | None  # all the learners, each times its ηβ
    history: History

    @classmethod
    def of(cls, learners: list[Learner], reason: str, pool: WholePool) -> "Ensemble":
        network = RBFNetwork.joined([learner.network for learner in learners]) if learners else None
        losses, changed = (np.array([getattr(one, name) for one in learners]) for name in ("loss", "changed"))
        return cls(network, History(losses, changed, reason, pool.size, pool.limit))


@stage("rounds")
def train_ensemble(
    stages: Stages, initial: InitialModel, pool: WholePool, propagated: Propagated, settings: Settings
) -> Ensemble:
    """Train learners towards the graph's answers, unless the graph has too little weight."""
    if not initial.follows_graph:
        return Ensemble.of([], "none is needed, as the labels favour views that use no graph", pool)
    if settings.n_estimators == 0:
        return Ensemble.of([], "n_estimators was reached", pool)
    settings = settings.for_pool(pool.size)
    n_blocks = pool.size // settings.round_rows
    n_blocks = n_blocks if n_blocks > 2 else 1  # A small pool can spare no rows that only validate.
    pairs, shared = zip(pool.parts, propagated.blocks, strict=True), share(initial)
    dealt = [task("deal", _deal, *pair, n_blocks, settings.seed) for pair in pairs]
    dealt = shuffle("deal", dealt, min(n_blocks, N_BLOCKS), batch=N_BLOCKS // 4)
    states = [task("deal", _state, block, shared, i, settings.round_rows) for i, block in enumerate(dealt)]
    return Ensemble.of(*boost(states, settings, stages, f"learners-{stages.key}"), pool)


def _deal(part: Part, answered: AnsweredRows, n_blocks: int, seed: int) -> Records:
    blocks = keyed_integers(seed, "deal", part.rows) % n_blocks
    taken = blocks < N_BLOCKS
    return blocks[taken], part.rows[taken], part.points[taken], part.proba[taken], answered.proba[taken]


def _state(dealt: Records, initial: InitialModel, number: int, most: int) -> tuple[BoostingState, Array]:
    """Return a block's `BoostingState` and its first scores.

    If there are over `most` labels, each block takes a share of them. The pool has the others' rows.
    """
    _, rows, points, proba, answers = dealt
    n_shares = -(-len(initial.points) // most)
    taken = slice(number % n_shares, None, n_shares)
    labels = initial.labels.subset(np.arange(len(initial.points))[taken])
    state = BoostingState(
        points=np.vstack([initial.points[taken], points]),
        targets=one_hot(labels.codes, labels.n_classes),
        unlabelled=np.flatnonzero(~np.isin(rows, labels.rows)),
        estimates=stochastic_rows(answers**2),  # The learners' few centres then go to the borders.
        density=np.ones(len(rows), np.float32),
    )
    return state, np.vstack([initial.scores[taken], log_scores(proba)])

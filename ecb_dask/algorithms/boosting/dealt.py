"""The rounds' rows from a large pool.

The graph's blocks are regions, so the rows are dealt anew, into blocks that are each a uniform sample of the
whole pool. A round takes one of them, and only that one's scores are brought up to date.
"""

from operator import itemgetter

import numpy as np

from ecb_dask.algorithms.boosting.rounds import BoostingState, LazyScores
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.parts import Part, PoolParts
from ecb_dask.blocks import share, slices, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.inference.answers import AnsweredRows, GraphAnswers
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.models.scorers import log_scores

N_BLOCKS = 3  # every learner is applied to each, so more would cost time and teach little


def dealt_states(parts: PoolParts, answers: GraphAnswers, initial: InitialModel, seed: int) -> LazyScores:
    n_hands = -(-parts.membership.size // parts.part_rows)
    pairs = zip(parts.parts, answers.blocks, strict=True)
    dealt = [task("deal", _deal, *pair, n_hands, seed) for pair in pairs]
    shared = share(initial)
    laid = [task("deal", _state, own, shared) for own in shuffle("deal", dealt, min(n_hands, N_BLOCKS))]
    kept = parts.executor.persist([task("deal", itemgetter(i), pair) for i in (0, 1) for pair in laid])
    return LazyScores(kept[: len(laid)], kept[len(laid) :], parts.executor, len(slices(parts.part_rows)))


def _deal(part: Part, answered: AnsweredRows, n_hands: int, seed: int) -> Records:
    hands = keyed_integers(seed, "deal", answered.rows) % n_hands
    taken = hands < N_BLOCKS
    rows = answered.rows[taken]
    places = np.searchsorted(part.rows, rows)
    return hands[taken], rows, part.points[places], part.proba[places], answered.proba[taken]


def _state(dealt: Records, initial: InitialModel) -> tuple[BoostingState, Array]:
    (_, rows, points, proba, propagated), labels = dealt, initial.labels
    state = BoostingState(
        points=np.vstack([initial.points, points]),
        targets=one_hot(labels.codes, labels.n_classes),
        places=np.empty(0, np.intp),
        unlabelled=np.flatnonzero(~np.isin(rows, labels.rows)),
        walk=None,
        density=np.ones(len(rows), np.float32),
        propagated=propagated,
    )
    return state, np.vstack([initial.scores, log_scores(proba)])

"""Bring the start and the labels to each block of the pool, ready for the rounds."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from ecb_dask.algorithms.boosting.rounds import BoostingState, LazyScores
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.evidence.labelled import attach
from ecb_dask.algorithms.graph.pool import Membership, Neighbourhood, PoolBlock, slices
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.structure import Structure
from ecb_dask.blocks import Executor, Rows, share, task
from ecb_dask.blocks.shuffle import Records, shuffle
from ecb_dask.kernels.arrays import Array, Matrix, one_hot, stochastic_rows
from ecb_dask.kernels.loss import share_offsets, softmax
from ecb_dask.kernels.penalties import edge_penalties
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.landmarks import Clusters
from ecb_dask.models.scorers import Blend, LandmarkTable, log_scores, mixed
from ecb_dask.models.space import Space

HOPS = 20
SHARPENING = 0.1
HEARING = 0.2


def boosting_states(
    rows: Rows, structure: Structure, start: InitialModel, settings: Settings, executor: Executor
) -> LazyScores:
    # The pool keeps landmark weights but no features, so other scorers take a pass over X.
    others = [i for i, scorer in enumerate(start.blend.scorers) if not isinstance(scorer, LandmarkTable)]
    from_rows: list = [None] * len(structure.pool)
    if others:
        blend = Blend(
            tuple(start.blend.scorers[i] for i in others), tuple(start.blend.shares[i] for i in others)
        )
        survey = structure.survey
        dealt = rows.map(
            "start-scores", _score_block, blend, survey.space, survey.landmarks, structure.membership
        )
        from_rows = shuffle("start-scores", dealt, len(structure.pool))
    constants = share(start), share(structure.clusters), settings
    blocks = zip(structure.pool, structure.neighbourhoods, from_rows, strict=True)
    laid = [task("penalties", _boosting_state, *block, *constants) for block in blocks]
    kept = executor.persist([task("penalties", itemgetter(i), pair) for i in (0, 1) for pair in laid])
    return LazyScores(kept[: len(laid)], kept[len(laid) :], executor, len(slices(structure.membership.size)))


def _score_block(
    block: Matrix, start: int, blend: Blend, space: Space, landmarks: Array, pool: Membership
) -> Records:
    chosen, homes = pool.within(start, start + block.shape[0])
    if not len(chosen):
        return homes, np.empty((0, len(blend.scorers[0].bias) // len(blend.shares[0])), np.float32)
    features, answered = space.scaling.features(block if len(chosen) == block.shape[0] else block[chosen])
    return homes[answered], blend.proba(Inputs(features, space, landmarks))[answered]


def _boosting_state(
    block: PoolBlock,
    near: Neighbourhood,
    from_rows: Records | None,
    start: InitialModel,
    clusters: Clusters,
    settings: Settings,
) -> tuple[BoostingState, Array]:
    shape = len(block.rows), start.labels.n_classes
    proba = propagated = from_rows[1][block.kept] if from_rows else np.zeros(shape, np.float32)
    for scorer, shares, on_graph in zip(start.blend.scorers, start.blend.shares, start.on_graph, strict=True):
        if isinstance(scorer, LandmarkTable):
            part = mixed(scorer.outputs(block.weights), shares)
            proba = proba + part
            propagated = propagated + (mixed(on_graph.outputs(near.smoothed), shares) if on_graph else part)
    if settings.class_prior is not None:
        propagated = softmax(
            log_scores(propagated) + share_offsets(log_scores(propagated), settings.class_prior)
        )

    weights, graph = start.assessment.view_weights, near.graph
    belief, manifold, path = (weights.get(name, 0) for name in ("cluster", "manifold", "path"))
    if path:
        broad = (belief + manifold) * stochastic_rows(graph)
        graph = (path * stochastic_rows(near.narrow) + broad).astype(np.float32)

    # γ and max(q) count as far as the labels bear the clusters out.
    density = np.ones(len(block.rows), np.float32)
    if belief > 0:
        Q = clusters.memberships(block.weights)
        graph = graph.copy()
        graph.data *= 1 - belief + belief * edge_penalties(graph, Q).data + 1e-9
        density += belief * (Q.max(axis=1) - 1)

    labels, trust = start.labels, start.assessment.trust
    state = BoostingState(
        points=np.vstack([start.points, block.points]),
        targets=one_hot(labels.codes, labels.n_classes),
        places=attach(block, labels.rows, start.points),
        unlabelled=np.flatnonzero(~np.isin(block.rows, labels.rows)),
        walk=stochastic_rows(graph),
        density=density,
    )
    if settings.structure == "auto":
        state = replace(state, propagated=_spread(propagated, state, trust), hearing=HEARING * trust)
    return state, np.vstack([start.scores, log_scores(proba)])


def _spread(views: Array, state: BoostingState, trust: float) -> Array:
    """Eq. 5.2 applied many times over. Means blur, so each is sharpened, with every class's share held."""
    ones, spread = np.ones(len(views), np.float32), views.copy()
    if len(state.targets) < 2 * views.shape[1]:  # too few labels to tell the shares
        return spread
    shares, walk, own = ones @ views, np.float32(trust) * state.walk, np.float32(1 - trust) * views + 1e-9
    for _ in range(round(HOPS * trust)):
        spread[state.places] = state.targets
        spread = walk @ spread
        spread += own
        spread *= np.exp(np.float32(SHARPENING * trust) * np.log(spread))  # twice as quick as a power
        spread *= shares / (ones @ spread)
        spread = stochastic_rows(spread)
    return spread

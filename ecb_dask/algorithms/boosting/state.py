"""Bring the initial model and the labels to the pool's sample, ready for the rounds."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from ecb_dask.algorithms.boosting.rounds import BoostingState, LazyScores
from ecb_dask.algorithms.evidence.initial import InitialModel
from ecb_dask.algorithms.graph.links import Neighbourhood
from ecb_dask.algorithms.graph.pool import Membership, PoolBlock, attach
from ecb_dask.algorithms.graph.propagation import Clamps, Schedule, propagate
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.structure import Structure
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Executor, Rows, share, slices, task, tree_reduce
from ecb_dask.kernels.arrays import Array, Matrix, one_hot, stochastic_rows, tiles
from ecb_dask.kernels.loss import share_offsets, softmax
from ecb_dask.kernels.penalties import edge_penalties
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.landmarks import Clusters
from ecb_dask.models.scorers import Blend, LandmarkTable, log_scores, mixed
from ecb_dask.models.space import Space


def boosting_states(
    rows: Rows, structure: Structure, initial: InitialModel, settings: Settings, executor: Executor
) -> LazyScores:
    # The pool keeps landmark weights but no features, so other scorers take a pass over X.
    others = [i for i, scorer in enumerate(initial.blend.scorers) if not isinstance(scorer, LandmarkTable)]
    from_rows, embedding, pool = None, structure.embedding, structure.pool
    if others:
        blend = Blend(
            tuple(initial.blend.scorers[i] for i in others), tuple(initial.blend.shares[i] for i in others)
        )
        shared = blend, embedding.space, embedding.landmarks, pool.membership
        parts = rows.map_runs("initial-scores", _score_block, np.concatenate, *shared)
        from_rows = tree_reduce("initial-scores", np.concatenate, parts)
    constants = share(initial), share(structure.clustering.spectral), settings
    laid = task(
        "penalties", _boosting_state, pool.blocks[0], structure.graph.blocks[0], from_rows, *constants
    )
    state, scores = executor.persist([task("penalties", itemgetter(i), laid) for i in (0, 1)])
    return LazyScores([state], [scores], executor, len(slices(pool.membership.size)))


def _score_block(
    block: Matrix, start: int, blend: Blend, space: Space, landmarks: Array, pool: Membership
) -> Array:
    chosen = pool.within(start, start + block.shape[0])
    if not len(chosen):
        return np.empty((0, len(blend.scorers[0].bias) // len(blend.shares[0])), np.float32)
    features, answered = space.scaling.features(block if len(chosen) == block.shape[0] else block[chosen])
    return blend.proba(Inputs(features, space, landmarks))[answered]


def _table_proba(table: LandmarkTable, shares: Array, weights: Matrix) -> Array:
    """In tiles, since every member has a score for every class."""
    parts = tiles(weights.shape[0], len(table.bias), 2**20)
    return np.concatenate([mixed(table.outputs(weights[tile]), shares) for tile in parts])


def _boosting_state(
    block: PoolBlock,
    near: Neighbourhood,
    from_rows: Array | None,
    initial: InitialModel,
    clusters: Clusters,
    settings: Settings,
) -> tuple[BoostingState, Array]:
    shape = len(block.rows), initial.labels.n_classes
    proba = propagated = np.zeros(shape, np.float32) if from_rows is None else from_rows[block.kept]
    for scorer, shares, on_graph in zip(
        initial.blend.scorers, initial.blend.shares, initial.on_graph, strict=True
    ):
        if isinstance(scorer, LandmarkTable):
            part = _table_proba(scorer, shares, block.weights)
            proba = proba + part
            if isinstance(on_graph, LandmarkTable):
                part = _table_proba(on_graph, shares, near.smoothed)
            propagated = propagated + part
    if settings.class_prior is not None:
        propagated = softmax(
            log_scores(propagated) + share_offsets(log_scores(propagated), settings.class_prior)
        )

    graph = near.graph
    by_clusters, broad, narrow = (
        initial.edge_weights.get(edges, 0) for edges in ("clusters", "broad", "narrow")
    )
    if narrow:
        graph = narrow * stochastic_rows(near.narrow) + (by_clusters + broad) * stochastic_rows(graph)

    # γ and max(q) count as far as the labels bear the clusters out.
    density = np.ones(len(block.rows), np.float32)
    if by_clusters > 0:
        Q = clusters.memberships(block.weights)
        graph = graph.copy()
        graph.data *= 1 - by_clusters + by_clusters * edge_penalties(graph, Q).data + 1e-9
        density += by_clusters * (Q.max(axis=1) - 1)

    labels, graph_weight = initial.labels, initial.assessment.graph_weight
    state = BoostingState(
        points=np.vstack([initial.points, block.points]),
        targets=one_hot(labels.codes, labels.n_classes),
        places=attach(block, labels.rows, initial.points),
        unlabelled=np.flatnonzero(~np.isin(block.rows, labels.rows)),
        walk=stochastic_rows(graph),
        density=density,
    )
    if settings.structure == "auto":
        if labels.tell_shares:
            steps = round(TUNING.propagation_steps * graph_weight)
            schedule = Schedule(steps, 1 - graph_weight, TUNING.sharpening * graph_weight)
            clamps = Clamps.of(state.places, labels.codes, labels.n_classes)
            propagated = propagate(state.walk, propagated, clamps, schedule, sizes=np.ones_like(density))
        state = replace(state, propagated=propagated, neighbour_weight=TUNING.neighbour_weight * graph_weight)
    return state, np.vstack([initial.scores, log_scores(proba)])

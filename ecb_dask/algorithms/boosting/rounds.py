"""The rounds of Efficient Cluster-based Boosting (thesis, Algorithm 4, lines 5 to 15)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Event, Stages
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Executor, Lazy, share, task, tree_reduce
from ecb_dask.kernels.arrays import Array, Matrix, row_sums
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.loss import cross_entropy, loss_weights, newton_multipliers, softmax
from ecb_dask.kernels.rbf import design_matrix, independent_centres, median_squared_distance, newton_weights
from ecb_dask.models.scorers import RBFNetwork
from ecb_dask.models.stored import stored

NEWTON_STEPS = 1  # a round's targets are nearly uniform, where the loss is nearly quadratic
CHECKPOINT_ROUNDS = 5
PRETRAINING_STEPS = 10
SETTLED = 0.001  # the share of rows that may disagree with their estimated labels at the end
AGREED = "the ensemble agrees with the neighbours and the views"


@dataclass(frozen=True)
class BoostingState:
    """All that a round needs of one block of the pool, but for the scores.

    `points`, and the scores, have the labelled rows first and the block's rows after them.
    """

    points: Array
    targets: Array  # the labels, one-hot
    places: Array  # each label's place among the block's rows
    unlabelled: Array  # the places that hold no label
    walk: Matrix | None  # between the block's rows, if they have edges: γ-weighted, and each row sums to 1
    density: Array  # max(q)
    propagated: Array | None = None  # what the views say of the block's rows, spread along the graph
    neighbour_weight: float = (
        1.0  # the weight of the neighbours' present pseudo-labels, against the propagated
    )
    relabel: Callable[[Array, Array], Array] | None = None  # (sample, residuals) to what a learner aims at


@stored("learner")
class Learner:
    network: RBFNetwork  # times ηβ
    loss: float
    gain: float  # the share of the loss that it removed
    changed: float  # the share of rows whose class it changed
    disputed: float  # the share whose class still differs from their estimated label's


def estimated_labels(state: BoostingState, scores: Array, wanted: Array) -> Array:
    """u of eq. 5.2, at the places `wanted`: what their neighbours' pseudo-labels say."""
    if state.walk is None:
        assert state.propagated is not None
        return state.propagated[wanted]
    pseudo_labels = softmax(scores[len(state.targets) :])
    pseudo_labels[state.places] = state.targets
    neighbours = state.walk[wanted] @ pseudo_labels
    return (
        neighbours
        if state.propagated is None
        else state.neighbour_weight * neighbours + (1 - state.neighbour_weight) * state.propagated[wanted]
    )


def train_network(
    points: Array, targets: Array, weights: Array, n_centers: int, steps: int, rng: np.random.Generator
) -> RBFNetwork:
    """An RBF network, with its width and α drawn as in §5.4.1."""
    gamma = 1 / (rng.uniform(0.2, 0.8) ** 2 * median_squared_distance(points, rng))
    need = row_sums((targets - 1 / targets.shape[1]) ** 2)
    centres = points[independent_centres(points, gamma, n_centers, need, rng)]
    gammas = np.full(len(centres), gamma, np.float32)
    # The loss is a mean, so α as printed would flatten every network.
    alpha = rng.uniform(0.2, 0.5) * weights.sum() / (len(points) * targets.shape[1])
    W = newton_weights(design_matrix(points, centres, gammas), targets, weights, alpha, steps)
    return RBFNetwork("points", centres, gammas, W.astype(np.float32), np.zeros(W.shape[1], np.float32))


def draw_places(state: BoostingState, size: int, rng: np.random.Generator) -> Array:
    return rng.choice(state.unlabelled, min(size, len(state.unlabelled)), replace=False)


def train_round(state: BoostingState, scores: Array, settings: Settings, number: int) -> Learner:
    """Lines 6 to 12. β comes from a second sample, which the network has not seen."""
    rng, n_labels = generator(settings.seed, "round", number), len(state.targets)
    drawn = np.stack([draw_places(state, settings.sample_size, rng) for _ in range(2)])
    estimates = np.split(estimated_labels(state, scores, drawn.ravel()), 2)
    sample, check = (np.r_[np.arange(n_labels), n_labels + places] for places in drawn)
    targets, check_targets = (np.vstack([state.targets, u]) for u in estimates)
    weight = settings.unlabelled_weight or (1 if state.propagated is None else drawn.shape[1] / n_labels)

    residuals = targets - softmax(scores[sample])
    if state.relabel:
        residuals = state.relabel(sample, residuals)
    weights = loss_weights(state.density[drawn[0]], n_labels, weight * rng.uniform(0.2, 1))
    network = train_network(
        state.points[sample], softmax(residuals), weights, settings.n_centers, NEWTON_STEPS, rng
    )

    before, outputs = scores[check], network.outputs(state.points[check])
    weights = loss_weights(state.density[drawn[1]], n_labels, weight)
    step = (settings.learning_rate * newton_multipliers(before, outputs, check_targets, weights)).astype(
        np.float32
    )
    after = before + step * outputs
    was, loss = (cross_entropy(z, check_targets, weights / weights.sum()) for z in (before, after))
    changed, disputed = (
        float(np.mean(after.argmax(axis=1) != z.argmax(axis=1))) for z in (before, check_targets)
    )
    network = replace(network, weights=network.weights * step)
    return Learner(network, loss, 1 - loss / max(was, 1e-30), changed, disputed)


def update_scores(
    state: BoostingState, scores: Array, networks: Sequence[RBFNetwork], part: int, n_parts: int
) -> Array:
    """Line 13. One learner at a time, so that the sums do not depend on when a block catches up."""
    points, scores = (np.array_split(rows, n_parts)[part] for rows in (state.points, scores))
    for network in networks:
        scores = scores + network.outputs(points)
    return scores


class LazyScores:
    """Each block's scores stay on the workers, and take in new learners only when they are asked for.

    Their tasks hold the learners as constants, so a lost block is rebuilt with no training.
    """

    def __init__(self, states: list[Lazy], scores: list[Lazy], executor: Executor, n_parts: int = 1) -> None:
        self.states, self._scores, self._executor = states, list(scores), executor
        self._included, self._n_parts = [0] * len(states), n_parts

    def of(self, block: int, learners: Sequence[Learner]) -> Lazy:
        pending = [learner.network for learner in learners[self._included[block] :]]
        if pending:
            given, n = (self.states[block], self._scores[block], share(pending)), self._n_parts
            parts = [task("update-scores", update_scores, *given, part, n) for part in range(n)]
            updated = tree_reduce("update-scores", np.concatenate, parts)
            self._scores[block], self._included[block] = self._executor.persist([updated])[0], len(learners)
        return self._scores[block]


def boost(scores: LazyScores, settings: Settings, stages: Stages, key: str) -> tuple[list[Learner], str]:
    """Train learners until they no longer help, going on from any that are kept under `key`; and say why."""
    learners: list[Learner] = list(stages.recall(key) or ())
    while not (reason := _reason_to_stop(learners, settings)):
        number = len(learners)
        block = number % len(scores.states)  # each block is a uniform sample of the rows
        arguments = scores.states[block], scores.of(block, learners), settings, number
        learners += stages.executor.compute([task("train-rbfn", train_round, *arguments)])
        if len(learners) % CHECKPOINT_ROUNDS == 0:
            stages.keep(key, learners)
        note = f"round {len(learners)}, loss {learners[-1].loss:.3f}"
        stages.report(Event("rounds", "running", len(learners) / settings.n_estimators, note))
    if reason == AGREED and not learners[-1].changed:  # It would cost every row its time, and move none.
        learners.pop()
    return learners, reason


def _reason_to_stop(learners: list[Learner], settings: Settings) -> str:
    if len(learners) >= settings.n_estimators:
        return "n_estimators was reached"
    if settings.structure != "auto" or not learners:
        return ""
    if learners[-1].disputed < SETTLED:
        return AGREED
    if (
        len(learners) >= TUNING.patience
        and np.mean([learner.gain for learner in learners[-TUNING.patience :]]) < TUNING.least_gain
    ):
        return f"the last {TUNING.patience} learners removed under {TUNING.least_gain:.1%} of the loss each"
    return ""

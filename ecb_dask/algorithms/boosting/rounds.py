"""The rounds of Efficient Cluster-based Boosting (thesis, Algorithm 4, lines 5 to 15)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Event, Stages
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Lazy, task
from ecb_dask.kernels.arrays import Array, row_sums
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.loss import cross_entropy, loss_weights, newton_multipliers, softmax
from ecb_dask.kernels.rbf import design_matrix, independent_centres, median_squared_distance, newton_weights
from ecb_dask.models.scorers import RBFNetwork
from ecb_dask.models.stored import stored

NEWTON_STEPS = 1  # a round's targets are nearly uniform, where the loss is nearly quadratic
LEAST_CURVATURE = 0.04  # keeps a learner from undoing the rows that are right
THESIS_WIDTHS = 0.2, 0.8  # of the median distance between rows
WIDTHS = 0.3, 0.6  # a learner at either end of the thesis's range adds little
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
    unlabelled: Array  # the places among the block's rows that hold no label
    # u of the block's rows; or a function that gives it from their scores, at some places.
    estimates: Array | Callable[[Array, Array], Array]
    density: Array  # max(q)
    relabel: Callable[[Array, Array], Array] | None = None  # (sample, residuals) to what a learner aims at


@stored("learner")
class Learner:
    network: RBFNetwork  # times ηβ
    loss: float
    gain: float  # the share of the loss that it removed
    changed: float  # the share of rows whose class it changed
    disputed: float  # the share whose class still differs from their estimated label's


def train_network(
    points: Array,
    targets: Array,
    weights: Array,
    n_centers: int,
    steps: int,
    rng: np.random.Generator,
    widths: tuple[float, float] = THESIS_WIDTHS,
    priority: Array | float = 1,
) -> RBFNetwork:
    """Train an RBF network, with its width and α drawn as in §5.4.1. `priority` favours rows as centres."""
    gamma = 1 / (rng.uniform(*widths) ** 2 * median_squared_distance(points, rng))
    need = priority * row_sums((targets - 1 / targets.shape[1]) ** 2)
    centres = points[independent_centres(points, gamma, n_centers, need, rng)]
    gammas = np.full(len(centres), gamma, np.float32)
    # The loss is a mean, so α as printed would flatten every network.
    alpha = rng.uniform(0.2, 0.5) * weights.sum() / (len(points) * targets.shape[1])
    W = newton_weights(design_matrix(points, centres, gammas), targets, weights, alpha, steps)
    return RBFNetwork("points", centres, gammas, W.astype(np.float32), np.zeros(W.shape[1], np.float32))


class Drawn(NamedTuple):
    """A block's labels, and after them a sample of its other rows."""

    places: Array  # among the state's points
    targets: Array
    density: Array  # of the sampled rows

    @classmethod
    def of(cls, state: BoostingState, scores: Array, size: int, rng: np.random.Generator) -> "Drawn":
        n_labels, u = len(state.targets), state.estimates
        drawn = rng.choice(state.unlabelled, min(size, len(state.unlabelled)), replace=False)
        targets = np.vstack([state.targets, u(scores[n_labels:], drawn) if callable(u) else u[drawn]])
        return cls(np.r_[np.arange(n_labels), n_labels + drawn], targets, state.density[drawn])

    def weights(self, settings: Settings, factor: float = 1) -> Array:
        """Return the rows' weights in the loss.

        By default a sampled row counts as much as a label. In the thesis, the sampled rows together count as
        much as the labels together.
        """
        n_labels = len(self.places) - len(self.density)
        default = 1 if settings.structure == "lsc" else len(self.density) / n_labels
        return loss_weights(self.density, n_labels, (settings.unlabelled_weight or default) * factor)


def train_round(
    state: BoostingState,
    scores: Array,
    validation: BoostingState,
    before: Array,
    settings: Settings,
    number: int,
) -> Learner:
    """Train one learner (lines 6 to 12).

    Its step β comes from a sample of the `validation` block, whose scores are `before`.
    """
    rng = generator(settings.seed, "round", number)
    sample, check = (
        Drawn.of(*block, settings.round_rows, rng) for block in ((state, scores), (validation, before))
    )

    proba = softmax(scores[sample.places])
    residuals = sample.targets - proba
    if state.relabel:
        residuals = state.relabel(sample.places, residuals)
    points, weights = state.points[sample.places], sample.weights(settings, rng.uniform(0.2, 1))
    widths, curvature = THESIS_WIDTHS, np.ones(len(points), np.float32)
    if settings.structure == "auto":
        # As in LogitBoost, a row that is right and sure then hardly binds the learner.
        widths, curvature = WIDTHS, (1 - row_sums(proba**2 - np.abs(residuals))) / 2 + LEAST_CURVATURE
    targets, weights = softmax(residuals / curvature[:, None]), weights * curvature
    network = train_network(
        points, targets, weights, settings.centres, NEWTON_STEPS, rng, widths, curvature**2
    )

    before, outputs = before[check.places], network.outputs(validation.points[check.places])
    weights = check.weights(settings)
    step = (settings.learning_rate * newton_multipliers(before, outputs, check.targets, weights)).astype("f4")
    after = before + step * outputs
    loss_before, loss = (cross_entropy(z, check.targets, weights / weights.sum()) for z in (before, after))
    changed, disputed = (
        float(np.mean(after.argmax(axis=1) != z.argmax(axis=1))) for z in (before, check.targets)
    )
    network = replace(network, weights=network.weights * step)
    return Learner(network, loss, 1 - loss / max(loss_before, 1e-30), changed, disputed)


def update_scores(state: BoostingState, scores: Array, networks: Sequence[RBFNetwork]) -> Array:
    """Add the networks' outputs to a block's scores (line 13).

    They are added one at a time, so that the sums do not depend on when a block catches up.
    """
    for network in networks:
        scores = scores + network.outputs(state.points)
    return scores


def boost(blocks: list[Lazy], settings: Settings, stages: Stages, key: str) -> tuple[list[Learner], str]:
    """Train learners until they no longer help, going on from any that are kept under `key`; and say why.

    Each block is a `BoostingState` and its first scores. The last validates, and the others train in turn.
    Scores stay on the workers, and take in new learners only when a round needs them. Their tasks hold the
    learners as constants, so a lost block is rebuilt with no training.
    """
    executor, last = stages.executor, len(blocks) - 1
    kept = executor.persist([task("deal", itemgetter(i), pair) for i in (0, 1) for pair in blocks])
    states, scores, n_included = kept[: len(blocks)], kept[len(blocks) :], [0] * len(blocks)
    learners: list[Learner] = list(stages.recall(key) or ())
    while not (reason := _reason_to_stop(learners, settings)):
        number = len(learners)
        current, following = number % max(last, 1), (number + 1) % max(last, 1)
        for block in {current, last, following}:  # Another worker gets the following one ready meanwhile.
            pending = [learner.network for learner in learners[n_included[block] :]]
            scores[block] = task("update-scores", update_scores, states[block], scores[block], pending)
            n_included[block] = number
        taken = states[current], scores[current], states[last], scores[last]
        trained = task("train-rbfn", train_round, *taken, settings, number)
        trained, *scores = executor.persist([trained, *scores])
        learners += executor.compute([trained])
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
    if learners[-1].gain < (least := TUNING.least_gain * settings.centres):
        return f"the last learner removed under {least:.1%} of the loss"
    return ""

"""The labels weigh the views, and say how well the result will do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
from scipy.stats import beta

from ecb_dask.algorithms.views import Candidates, Lesson
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.loss import softmax

HEATS = np.array([1, 2, 4, 8, 16], np.float32)
NEGLIGIBLE = 0.02


class Member(NamedTuple):
    view: int
    candidate: int
    heat: float
    share: float


class Verdict(NamedTuple):
    members: list[Member]
    held_out: Array  # each judged label's probabilities, with no say of its own in the weights either


def weigh(fits: Sequence[Candidates], lesson: Lesson) -> Verdict:
    targets, units = (
        lesson.targets[: lesson.n_judged],
        np.unique(lesson.units[: lesson.n_judged], return_inverse=True)[1],
    )
    n, n_units = len(targets), units.max() + 1
    names, losses = [], []
    for view, fit in enumerate(fits):
        for candidate in range(fit.held_out.shape[1]):
            for heat in HEATS:
                names.append((view, candidate, float(heat)))
                losses.append(
                    np.bincount(
                        units, ((softmax(heat * fit.held_out[:, candidate]) - targets) ** 2).sum(axis=1)
                    )
                )
    loss = np.array(losses).T
    views = np.array([name[0] for name in names])
    prior = -np.log(np.bincount(views))[views]
    sizes = np.bincount(units)
    means = np.vstack([(loss.sum(axis=0) - loss) / np.maximum(n - sizes, 1)[:, None], loss.sum(axis=0) / n])
    weights = scipy.special.softmax(prior - 0.3 * n_units * np.log(means + 0.02), axis=1)
    held_out = np.zeros_like(targets)
    for i in np.flatnonzero(weights.max(axis=0) > 1e-4):
        view, candidate, heat = names[i]
        held_out += weights[units, i, None] * softmax(np.float32(heat) * fits[view].held_out[:, candidate])
    final = weights[-1]
    order = np.argsort(-final)[:24]
    order = order[final[order] > NEGLIGIBLE * final.max()]
    members = [Member(*names[i], final[i] / final[order].sum()) for i in order]
    return Verdict(members, held_out / held_out.sum(axis=1, keepdims=True))


def error_estimate(held_out: Array, lesson: Lesson) -> tuple[float, tuple[float, float]]:
    """The held-out error and its 90% interval (Jeffreys), for which a group counts once."""
    error = float(np.mean(held_out.argmax(axis=1) != lesson.labels.codes[: lesson.n_judged]))
    sizes = np.bincount(lesson.units[: lesson.n_judged])
    n = sizes.sum() ** 2 / (sizes**2).sum()
    low, high = beta.ppf([0.05, 0.95], n * error + 0.5, n * (1 - error) + 0.5)
    return error, (min(float(low), error), max(float(high), error))

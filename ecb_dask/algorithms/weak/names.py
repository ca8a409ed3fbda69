"""Learn from a prototype of each class, such as its embedded name, by self-training."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from ecb_dask.algorithms.weak.student import PENALTIES, Student
from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.kernels.arrays import Array, margins, one_hot, unit_rows
from ecb_dask.kernels.distances import squared_distances
from ecb_dask.kernels.loss import softmax

ROUNDS = 6
NAME_LABELS = 2  # a prototype counts as so many labelled rows of its class
NAME_SHARE = 0.15  # of the prototypes' own scores in each round, which keeps a class from drifting
TARGET_CONFIDENCE = 0.95  # softer targets let the large classes swallow the small
STUDENT_CONFIDENCE = 0.75  # until trusted labels say otherwise
BALANCE = 1 / 3  # at 1 every class would weigh the same, which ruins data where their sizes differ


class Prototypes(NamedTuple):
    """Where the classes' names lie, and the student that learns from them."""

    points: Array  # one for each class, in the students' space
    given: Array  # which classes have one
    angular: float  # as in `Space`
    student: Student
    sample: Array  # the points of its rows


def learn_names(prototypes: Prototypes, trusted: Trusted) -> tuple[Array, Array]:
    """Return each row's held-out probabilities, and the student's weights."""
    student, points = prototypes.student, prototypes.sample
    rows, labelled = trusted.places, trusted.targets(len(prototypes.given))
    counts = NAME_LABELS * prototypes.given + labelled.sum(axis=0)
    sums = NAME_LABELS * prototypes.given[:, None] * prototypes.points + labelled.T @ points[rows]
    centres = unit_rows(sums / np.maximum(counts, 1e-9)[:, None], prototypes.angular).astype(np.float32)
    scores = nearness = _as_targets(-squared_distances(points, centres[counts > 0]))
    targets = np.zeros((len(points), len(counts)), np.float32)
    for _ in range(ROUNDS):
        targets[:, counts > 0] = softmax(scores)
        targets[rows] = one_hot(trusted.codes, len(counts))
        balanced = targets / (targets.mean(axis=0) + 1e-4) ** BALANCE
        held_out, weights = student.learn(balanced, PENALTIES.index(1))
        scores = (1 - NAME_SHARE) * _as_targets(held_out[:, counts > 0]) + NAME_SHARE * nearness
    factor = _sharpness(held_out, STUDENT_CONFIDENCE + (1 - STUDENT_CONFIDENCE) / len(counts))
    return softmax(factor * held_out), factor * weights


def _as_targets(scores: Array) -> Array:
    """Sharp enough to learn from; and sharper if the classes lie apart, so that balancing cannot split one.

    If the margins of a class's rows are Gaussian, their log odds are 2 × mean / variance × margin.
    """
    best, gaps = scores.argmax(axis=1), margins(scores)
    means = (np.bincount(best, gaps) / np.maximum(np.bincount(best), 1))[best]
    apart = np.float32(2 * means.mean() / (np.mean((gaps - means) ** 2) + 1e-12))
    return max(_sharpness(scores, TARGET_CONFIDENCE), apart) * scores


def _sharpness(scores: Array, confidence: float) -> np.float32:
    """The factor that gives the scores this mean confidence, or as near to it as ties allow."""
    some = scores[:: len(scores) // 2000 + 1]
    unit = 1 / max(float(np.ptp(some, axis=1).mean()), 1e-12)

    def gap(log_factor: float) -> float:
        return float(softmax(np.float32(unit * np.exp(log_factor)) * some).max(axis=1).mean()) - confidence

    return np.float32(unit * np.exp(brentq(gap, -5, 10, xtol=0.01) if gap(-5) < 0 < gap(10) else 10))

"""Chapelle and Zien's transductive SVM, trained by gradient descent."""

from functools import partial

import numpy as np

from ecb_dask.classic.scg import ScaledConjugateGradient
from ecb_dask.kernels.arrays import Array

ANNEALING = np.geomspace(0.01, 1, 10).tolist()  # C*, as a share of its last value
STEPS = 6  # at each of them


def one_against_rest(n_rows: int, rows: Array, codes: Array, n_classes: int) -> Array:
    """Return a column for each two-class problem, with ±1 on labelled rows and 0 on the rest.

    There is one problem for each class, or only one if there are two classes.
    """
    signs = np.zeros((n_rows, n_classes), np.float32)
    signs[rows] = 2 * np.eye(n_classes)[codes] - 1
    return signs[:, 1:] if n_classes == 2 else signs


def class_scores(outputs: Array) -> Array:
    """Turn the outputs of the problems of `one_against_rest` into a score for each class."""
    return np.hstack([-outputs, outputs]) if outputs.shape[1] == 1 else outputs


class TransductiveSVM:
    """Minimises ½‖w‖² + C Σ max(0, 1 − yf)² + C* Σ exp(−3f²), for each column of `signs`.

    The offset holds the mean of f on the unlabelled rows at the mean of the labels.
    """

    def __init__(self, points: Array, signs: Array, C: float) -> None:
        points = points - points.mean(axis=0)
        # With a total variance of 1, C means the same on any data.
        self.points = points / max(float(np.linalg.norm(points)) / len(points) ** 0.5, 1e-30)
        self.C, self.labelled = C, np.nonzero(signs)
        self.signs, self.unlabelled = signs[self.labelled], (signs == 0).astype(points.dtype)
        counts = np.maximum(self.unlabelled.sum(axis=0), 1)
        self.centres = self.points.T @ self.unlabelled / counts
        self.balance = signs.sum(axis=0) / np.abs(signs).sum(axis=0)
        self.share = np.abs(signs).sum(axis=0) / counts

    def outputs(self, w: Array) -> Array:
        f = self.points @ w
        f += self.balance - (self.centres * w).sum(axis=0)
        return f

    def objective(self, w: Array, pressure: float) -> tuple[Array, Array]:
        """Return the value and the gradient, where C* is `pressure` × C × L/U."""
        f, c_star = self.outputs(w), pressure * self.C * self.share
        slack = np.maximum(1 - self.signs * f[self.labelled], 0)
        slopes = np.exp(np.maximum(-3 * f * f, -30))
        slopes *= self.unlabelled
        hinge = np.bincount(self.labelled[1], slack**2).astype(w.dtype)
        value = (w * w).sum(axis=0) / 2 + self.C * hinge + c_star * slopes.sum(axis=0)
        slopes *= f
        slopes *= -6 * c_star
        slopes[self.labelled] = -2 * self.C * self.signs * slack
        return value, w + self.points.T @ slopes - self.centres * slopes.sum(axis=0)

    def solve(self) -> Array:
        """Train while raising C* in steps, and return f for every row."""
        descent = ScaledConjugateGradient(np.zeros_like(self.centres))
        for pressure in ANNEALING:
            descent.run(partial(self.objective, pressure=pressure), STEPS)
        return self.outputs(descent.weights)

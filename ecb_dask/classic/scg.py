"""Møller's scaled conjugate gradient, which needs neither a step size nor a line search."""

from collections.abc import Callable

import numpy as np

from ecb_dask.kernels.arrays import Array

Objective = Callable[[Array], tuple[Array, Array]]


class ScaledConjugateGradient:
    """Minimises one problem for each column of `weights`, so that many can share a matrix product.

    An objective returns each column's value and the gradient. It may change between calls of `run`.
    """

    def __init__(self, weights: Array) -> None:
        self.weights = weights
        self._damping = np.full(weights.shape[1], 1e-4, weights.dtype)
        self._limits = np.finfo(weights.dtype)

    def run(self, objective: Objective, steps: int) -> Array:
        """Take `steps` steps from the present weights, and return the new ones."""
        value, gradient = objective(self.weights)
        direction, tiny = -gradient, np.sqrt(self._limits.tiny)
        probe = np.sqrt(self._limits.eps) * 10
        for _ in range(steps):
            unit = direction / np.maximum(np.sqrt(_dot(direction, direction)), tiny)
            slope = _dot(unit, gradient)
            curvature = _dot(unit, objective(self.weights + probe * unit)[1] - gradient) / probe
            # Where the surface bends down, the damping is raised until the model of it bends up.
            self._damping = np.where(curvature + self._damping > 0, self._damping, -2 * curvature)
            length = -slope / (curvature + self._damping)
            trial = self.weights + length * unit
            new_value, new_gradient = objective(trial)

            gain = (value - new_value) / np.maximum(-slope * length / 2, tiny)  # 1 on a parabola
            raised = self._damping + (curvature + self._damping) * (1 - np.maximum(gain, -10))
            lowered = np.where(gain > 0.75, self._damping / 4, self._damping)
            self._damping = np.clip(np.where(gain < 0.25, raised, lowered), 1e-12, 1e12)

            better = new_value <= value
            keep = _dot(new_gradient, new_gradient - gradient) / np.maximum(_dot(gradient, gradient), tiny)
            direction = np.where(better, np.maximum(keep, 0) * direction - new_gradient, direction)
            self.weights = np.where(better, trial, self.weights)
            value, gradient = np.where(better, new_value, value), np.where(better, new_gradient, gradient)
        return self.weights


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)

"""Radial basis function networks: their design matrix, their centres and their weights."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ecb_dask.kernels.arrays import (
    Array,
    Matrix,
    append_columns,
    row_sums,
    scale_rows,
    squared_norms,
    tile_products,
)
from ecb_dask.kernels.distances import squared_distances
from ecb_dask.kernels.loss import cross_entropy, gradient, softmax

OFFERS = 48  # rows that are offered as centres together


def design_tiles(X: Matrix, centres: Matrix, gammas: Array) -> Iterator[tuple[slice, Array]]:
    """Yield the design matrix exp(−γ‖x − c‖²) in tiles, each of which overwrites the last.

    One matrix product gives the whole exponent.
    """
    left = append_columns(X, squared_norms(X), np.ones(X.shape[0]))
    right = append_columns(scale_rows(centres, 2 * gammas), -gammas, -gammas * squared_norms(centres)).T
    if sp.issparse(right):
        right = right.tocsr()
    # A tile stays in cache for `exp`, unless the rows are so wide that the product matters more.
    for tile, exponent in tile_products(left, right, 2**18 if X.shape[1] <= 64 else 2**19):
        np.clip(exponent, -40, 0, out=exponent)  # subnormal values would slow the next product
        yield tile, np.exp(exponent, out=exponent)


def design_matrix(X: Matrix, centres: Matrix, gammas: Array) -> Array:
    design = np.empty((X.shape[0], len(gammas)), np.result_type(X.dtype, centres.dtype))
    for tile, part in design_tiles(X, centres, gammas):
        design[tile] = part
    return design


def median_squared_distance(X: Matrix, rng: np.random.Generator) -> float:
    """Return the median squared distance between distinct rows, in a sample of at most 300."""
    some = X[rng.permutation(X.shape[0])[:300]]
    d2 = squared_distances(some, some)
    lengths = squared_norms(some)
    apart = d2[d2 > 1e-5 * np.add.outer(lengths, lengths)]  # by more than rounding
    return float(np.median(apart)) if apart.size else 1.0


def independent_centres(
    points: Array, gamma: float, most: int, need: Array, rng: np.random.Generator, threshold: float = 0.01
) -> Array:
    """Choose the rows that become centres, by approximate linear dependence (Engel et al. 2004).

    Rows are offered in a random order that favours those of great `need`. One is taken if
    k(x, x) − kᵀK⁻¹k > `threshold`, which is the next pivot of a Cholesky factorisation.
    """
    offered = np.argsort(rng.exponential(size=len(points)) / (need + 1e-30))[: 3 * most]
    candidates = points[offered].astype(np.float64)
    most = min(most, len(offered))
    factor = np.zeros((most, most))  # upper, of the kernel among the rows taken
    taken: list[int] = []
    for first in range(0, len(offered), OFFERS):
        batch, m = list(range(first, min(first + OFFERS, len(offered)))), len(taken)
        kernel = np.exp(-gamma * squared_distances(candidates[taken + batch], candidates[batch]))
        kernel[:m] = scipy.linalg.solve_triangular(factor[:m, :m], kernel[:m], "T", check_finite=False)
        left = kernel[m:] - kernel[:m].T @ kernel[:m]  # what the rows taken leave unexplained
        for i, offer in enumerate(batch):
            if left[i, i] > threshold:
                kernel[m] = left[i] / np.sqrt(left[i, i])
                left -= kernel[m, :, None] * kernel[m]
                factor[: m + 1, m] = kernel[: m + 1, i]
                taken.append(offer)
                if (m := m + 1) == most:
                    return offered[taken]
    return offered[taken]


def newton_weights(
    design: Array, targets: Array, weights: Array, alpha: float, steps: int, start: Array | None = None
) -> Array:
    """Minimise `cross_entropy(design @ W) + α‖W‖²/2` (eq. 3.11) by Newton steps.

    IRLS factorises an MC × MC Hessian at each step. Here all classes share one M × M Hessian, that of
    uniform outputs, factorised once; conjugate directions and the true curvature along each make up the rest.
    """
    weights = weights.astype(design.dtype)
    rooted = design * np.sqrt(weights)[:, None]
    hessian = (rooted.T @ rooted).astype(np.float64) / targets.shape[1]
    rounding = np.finfo(design.dtype).eps * np.trace(hessian)
    factor = scipy.linalg.cho_factor(hessian + (alpha + rounding) * np.eye(len(hessian)), check_finite=False)

    W = np.zeros((design.shape[1], targets.shape[1])) if start is None else start.astype(np.float64)
    scores = np.zeros(targets.shape, design.dtype) if start is None else design @ W.astype(design.dtype)
    loss = cross_entropy(scores, targets, weights) + alpha * np.vdot(W, W) / 2
    direction, last_newton, last_size = np.zeros_like(W), np.zeros_like(W), 1.0
    for _ in range(steps):
        slope = design.T @ gradient(scores, targets, weights).astype(design.dtype) + alpha * W
        newton = scipy.linalg.cho_solve(factor, slope, check_finite=False)
        size = float(np.vdot(slope, newton))
        if size < 1e-16:
            break
        direction = max((size - np.vdot(slope, last_newton)) / last_size, 0) * direction - newton
        last_newton, last_size = newton, size
        change = design @ direction.astype(design.dtype)
        moved = softmax(scores) * change
        curvature = weights @ (row_sums(moved * change) - row_sums(moved) ** 2)
        curvature = max(curvature, 0) + alpha * np.vdot(direction, direction)
        length = float(-np.vdot(slope, direction) / curvature)
        for _ in range(10):
            tried, tried_scores = W + length * direction, scores + length * change
            after = cross_entropy(tried_scores, targets, weights) + alpha * np.vdot(tried, tried) / 2
            if after < loss:
                break
            length /= 2
        else:
            break
        W, scores, loss = tried, tried_scores, after
    return W

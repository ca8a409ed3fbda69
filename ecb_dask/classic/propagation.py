"""The consistency method (Zhou et al. 2004) and the harmonic function (Zhu et al. 2003).

With S = D^-½ W D^-½, both are read from G = (I − αS)⁻¹, whose factors do not depend on the labels.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from ecb_dask.classic.pairs import nearest_others, typical
from ecb_dask.kernels.arrays import Array, stochastic_rows

HARMONIC_ALPHA = 1 - 1e-9  # a walk that all but never stops; at 1, G does not exist
LARGEST_EXPONENT = 300  # an outlier keeps an edge, and so a degree


def affinity(d2: Array, n_neighbors: int | None, width: float) -> Array:
    """Return the weights W = exp(−d²/2σ²) between rows of which either is a neighbour of the other.

    σ is `width` times the median length of an edge.
    """
    index, lengths = nearest_others(d2, n_neighbors or len(d2))
    exponents = np.minimum(lengths / (2 * width**2 * typical(lengths)), LARGEST_EXPONENT)
    weights = np.zeros_like(d2)
    np.put_along_axis(weights, index, np.exp(-exponents), axis=1)
    return np.maximum(weights, weights.T)


class Diffusion:
    """Holds the columns of G for the sorted rows `sources`, which serve for any labels on those rows."""

    def __init__(self, weights: Array, alpha: float, sources: Array) -> None:
        self._sources, self._roots = sources, np.sqrt(weights.sum(axis=1))
        system = weights / self._roots
        system *= -alpha / self._roots[:, None]
        system[np.diag_indices_from(system)] += 1
        impulses = np.zeros((len(system), len(sources)), order="F")
        impulses[sources, np.arange(len(sources))] = 1
        factors = cho_factor(system.T, overwrite_a=True, check_finite=False)
        self._green = cho_solve(factors, impulses, overwrite_b=True, check_finite=False)

    def consistent(self, rows: Array, targets: Array) -> Array:
        """Return the scores of the consistency method, F = GY."""
        return self._columns(rows) @ targets

    def harmonic(self, rows: Array, targets: Array) -> Array:
        """Return the F that equals Y on labelled rows, and the weighted mean of its neighbours elsewhere."""
        green = self._columns(rows)
        charges = np.linalg.solve(green[rows], targets * self._roots[rows, None])
        return green @ charges / self._roots[:, None]

    def _columns(self, rows: Array) -> Array:
        return self._green[:, np.searchsorted(self._sources, rows)]


def class_probabilities(scores: Array, normalize: bool) -> Array:
    """Turn propagated scores into probabilities.

    With `normalize`, each class's scores first get mean 0 and variance 1 over the rows, as in Huang and
    Kecman.
    """
    if normalize:
        spread = scores.std(axis=0)
        return softmax((scores - scores.mean(axis=0)) / np.where(spread > 0, spread, 1), axis=1)
    scores = np.maximum(scores, 1e-300)  # equal shares where no label reaches
    return stochastic_rows(scores / scores.max(axis=1, keepdims=True))

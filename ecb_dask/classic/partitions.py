"""Soft partitions Q: each row's probability of each cluster (thesis, §3.3)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import expm, polar, qr
from scipy.sparse.linalg import eigsh
from sklearn.base import clone
from sklearn.mixture import GaussianMixture

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.embedding.spectral import find_clusters
from ecb_dask.classic.pairs import nearest_others, pairwise, typical
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, stochastic_rows, unit_rows
from ecb_dask.kernels.distances import squared_distances
from ecb_dask.kernels.kmeans import kmeans

RESTARTS = 5
SCALE_NEIGHBOR = 7
LEAST_SPREAD = 1e-3  # of a cluster's greatest variance


def from_distances(distances: Array) -> Array:
    """Turn distances to K centroids into probabilities, as the thesis does.

    Each is 1 minus that distance's share of the row's sum, divided by K − 1.
    """
    return stochastic_rows(1 - stochastic_rows(distances) + 1e-12)


def k_means(points: Array, k: int, rng: np.random.Generator) -> Array:
    """Return soft memberships (rows, k) from the distances to the centroids of k-means."""
    return from_distances(np.sqrt(squared_distances(points, kmeans(points, k, rng, 30, RESTARTS))))


def gaussian_mixture(points: Array, k: int, rng: np.random.Generator) -> Array:
    """Return the memberships (rows, k) of a Gaussian mixture that starts from k-means."""
    points = points.astype(np.float64)
    floor = LEAST_SPREAD * points.var(axis=0).mean() + 1e-12
    centres = kmeans(points, k, rng, 30, RESTARTS)
    mixture = GaussianMixture(
        len(centres), reg_covar=floor, means_init=centres, random_state=rng.integers(2**31)
    )
    return mixture.fit(points).predict_proba(points)


def gustafson_kessel(points: Array, k: int, rng: np.random.Generator) -> Array:
    """Return the memberships of fuzzy c-means with m = 2, where each cluster has its own shape.

    A cluster's shape is a Mahalanobis distance of unit volume.
    """
    points = points.astype(np.float64)
    d2 = squared_distances(points, kmeans(points, k, rng, 30, RESTARTS))
    Q = stochastic_rows(1 / (d2 + 1e-12))
    for _ in range(50):
        for cluster, weights in enumerate(stochastic_rows(Q.T**2)):
            centred = points - weights @ points
            variances, axes = np.linalg.eigh(centred.T * weights @ centred)
            variances = np.maximum(variances, LEAST_SPREAD * variances[-1] + 1e-12)
            d2[:, cluster] = (centred @ axes) ** 2 @ (np.exp(np.log(variances).mean()) / variances)
        before, Q = Q, stochastic_rows(1 / (d2 + 1e-12))
        if np.abs(Q - before).max() < 1e-3:
            break
    return Q


def self_tuning_spectral(points: Array, k: int, rng: np.random.Generator) -> Array:
    """Return the memberships of self-tuning spectral clustering (Zelnik-Manor and Perona 2004).

    Each row has its own kernel width, and the eigenvectors are rotated to lie along the axes.
    """
    d2 = pairwise(points)
    reach = nearest_others(d2, SCALE_NEIGHBOR)[1][:, -1]
    widths = np.sqrt(np.maximum(reach, LEAST_SPREAD * typical(reach)))
    d2 /= widths
    d2 /= -widths[:, None]
    affinity = np.exp(np.maximum(d2, -60, out=d2), out=d2)
    np.fill_diagonal(affinity, 0)
    roots = np.sqrt(affinity.sum(axis=1))
    affinity /= roots
    affinity /= roots[:, None]
    return stochastic_rows(np.abs(aligned(_top_eigenvectors(affinity, k, rng))))


def _top_eigenvectors(matrix: Array, k: int, rng: np.random.Generator) -> Array:
    if len(matrix) <= 20 * k:
        return np.linalg.eigh(matrix)[1][:, -k:]
    return eigsh(matrix, k, which="LA", v0=rng.standard_normal(len(matrix)), ncv=2 * k + 40, tol=1e-6)[1]


def alignment_cost(Z: Array) -> tuple[float, Array]:
    """Return the mean of Σ_j Z_ij² / max_j Z_ij², and its slope by the angle of each pair of axes."""
    rows, peaks = np.arange(len(Z)), np.abs(Z).argmax(axis=1)
    lengths, heights = (Z * Z).sum(axis=1), Z[rows, peaks]
    heights = np.where(heights == 0, 1, heights)
    pull = np.zeros_like(Z)
    pull[rows, peaks] = -2 * lengths / heights**3
    slopes = Z.T @ pull / len(Z)
    return float(np.mean(lengths / heights**2)), slopes - slopes.T


def aligned(vectors: Array) -> Array:
    """Rotate the vectors to lower `alignment_cost`, starting from the rows most nearly at right angles."""
    Z = unit_rows(vectors)
    Z = Z @ polar(Z[qr(vectors.T, mode="r", pivoting=True)[1][: Z.shape[1]]].T)[0]
    step, (cost, slopes) = 1.0, alignment_cost(Z)
    for _ in range(200):
        turned = Z @ expm(-step * slopes)
        new_cost, new_slopes = alignment_cost(turned)
        if new_cost < cost:
            Z, cost, slopes, step = turned, new_cost, new_slopes, step * 1.5
        elif (step := step / 2) < 1e-4:
            break
    return Z


def landmark_spectral(found: Embedding, Z: Matrix, k: int, seed: int) -> Array:
    """Return the memberships of ECB's spectral clustering, from the rows' weights Z to the landmarks."""
    return find_clusters(found, (Z.T @ Z).astype(np.float64), k, seed).memberships(Z)


def from_clusterer(clusterer: Any, points: Array, k: int | None, seed: int) -> Array:
    """Fit a scikit-learn clusterer, and return memberships from its probabilities, distances or labels."""
    clusterer = clone(clusterer)
    parameters = clusterer.get_params()
    if k is not None:
        counts = [name for name in ("n_clusters", "n_components") if name in parameters]
        if not counts:
            raise InputError(
                f"{type(clusterer).__name__} takes no number of clusters; leave n_clusters unset."
            )
        clusterer.set_params(**{counts[0]: k})
    if parameters.get("random_state", seed) is None:
        clusterer.set_params(random_state=seed)
    found = clusterer.fit_predict(points)
    if hasattr(clusterer, "predict_proba"):
        return clusterer.predict_proba(points)
    if hasattr(clusterer, "transform") and hasattr(clusterer, "cluster_centers_"):
        return from_distances(clusterer.transform(points))
    members = found[:, None] == np.arange(max(found.max() + 1, 1))
    return stochastic_rows((members | (found < 0)[:, None]).astype(np.float32))  # noise is in no cluster


PARTITIONS: dict[str, Callable[[Array, int, np.random.Generator], Array]] = {
    "kmeans": k_means,
    "gmm": gaussian_mixture,
    "stsc": self_tuning_spectral,
    "gk": gustafson_kessel,
}

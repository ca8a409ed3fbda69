"""Find the populations that a batch shares with others, and how far they bear out a shift between them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from ecb_dask.kernels.arrays import Array, squared_norms
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.kmeans import kmeans

NEIGHBOURS, PAIRED_ROWS, STEPS = 20, 600, 15
CLUSTERS, CLUSTER_ROWS, LEAST_ROWS = 10, 50, 10
# In standard deviations. The halves of one even cloud are √12 apart, and those of a Gaussian one 2.7.
NO_GAP, CLEAR_GAP = 3.5, 5


class Match(NamedTuple):
    """How a batch matches a reference.

    The shift is the weighted mean of the reference less that of the batch, in any coordinates.
    """

    batch: Array  # a weight for each row of the batch
    reference: Array  # and for each row of the reference
    evidence: float  # from 0 to 1, that populations are shared
    agreement: float  # the share of the shift that the populations on both sides of a gap ask for


def match_populations(points: Array, reference: Array) -> Match:
    """Match the populations of a batch's `points` with those of a `reference`.

    Both must be in random order. The search starts from no shift, and from the difference of the means. If
    the two matches are equally good, the first is returned.
    """
    if min(len(points), len(reference)) < 2 * NEIGHBOURS:
        return Match(np.zeros(len(points)), np.zeros(len(reference)), 0, 0)
    starts = np.zeros_like(points[0]), reference.mean(axis=0) - points.mean(axis=0)
    shifts = [_shift_by_pairs(points[:PAIRED_ROWS], reference[:PAIRED_ROWS], start) for start in starts]
    return max((_shared_clusters(points, reference, shift) for shift in shifts), key=lambda m: m.evidence)


def _shift_by_pairs(points: Array, reference: Array, shift: Array) -> Array:
    """Move the points towards their mutual nearest neighbours (Haghverdi et al. 2018), again and again."""
    for _ in range(STEPS):
        moved = points + shift
        forth, back = nearest(moved, reference, NEIGHBOURS)[0], nearest(reference, moved, NEIGHBOURS)[0]
        sources, partners = np.repeat(np.arange(len(points)), NEIGHBOURS), forth.ravel()
        mutual = (back[partners] == sources[:, None]).any(axis=1)
        differences = reference[partners[mutual]] - moved[sources[mutual]]
        squares = squared_norms(differences)
        weights = (1 + squares / max(np.median(squares), 1e-12)) ** -2
        shift = shift + np.average(differences, axis=0, weights=weights).astype(shift.dtype)
    return shift


def _shared_clusters(points: Array, reference: Array, shift: Array) -> Match:
    """Cluster both together, and move the points until each shared cluster's two halves coincide."""
    nothing = Match(np.zeros(len(points)), np.zeros(len(reference)), 0, 0)
    both = np.vstack([points + shift, reference])
    n_clusters = int(np.clip(len(both) // CLUSTER_ROWS, 2, CLUSTERS))
    centres = kmeans(both, n_clusters, generator(0, "populations"))
    in_reference = _members(reference, centres)
    for _ in range(STEPS):
        in_batch = _members(points + shift, centres)
        sizes = np.array([in_batch.sum(axis=1), in_reference.sum(axis=1)])
        shared = sizes.min(axis=0) >= LEAST_ROWS
        if not shared.any():
            return nothing
        batch_weights = in_batch[shared] / sizes[0, shared, None]
        reference_weights = in_reference[shared] / sizes[1, shared, None]
        halves = _Halves.of(batch_weights, points + shift), _Halves.of(reference_weights, reference)
        residuals = halves[1].means - halves[0].means
        radii = np.trace(halves[0].covariances + halves[1].covariances, axis1=1, axis2=2) / 2
        apart = squared_norms(residuals) / np.maximum(radii, 1e-12)
        # Halves that lie apart are two populations, each of one batch, that fell into one cluster.
        weights = 1 / (1 / sizes[:, shared]).sum(axis=0) / (1 + apart**2)
        weights /= weights.sum()
        differences, shift = residuals + shift, (shift + weights @ residuals).astype(shift.dtype)

    # Any one population can be laid on any other. Two, with a gap between them, must ask for the same shift.
    coinciding = np.flatnonzero(apart < 1)
    if len(coinciding) < 2:
        return nothing
    gap, side = _widest_gap(np.minimum(*map(_gaps, halves))[np.ix_(coinciding, coinciding)])
    first, second = (
        np.average(differences[part], 0, weights[part]) for part in (coinciding[side], coinciding[~side])
    )
    evidence = np.clip((gap - NO_GAP) / (CLEAR_GAP - NO_GAP), 0, 1)
    agreement = np.clip(first @ second / max(shift @ shift, 1e-30), 0, 1)
    return Match(weights @ batch_weights, weights @ reference_weights, evidence, agreement)


class _Halves(NamedTuple):
    """One batch's part of each cluster."""

    means: Array
    covariances: Array

    @classmethod
    def of(cls, weights: Array, points: Array) -> "_Halves":
        members = [points[cluster > 0] for cluster in weights]
        return cls(weights @ points, np.array([np.atleast_2d(np.cov(rows.T)) for rows in members]))


def _members(points: Array, centres: Array) -> Array:
    return np.arange(len(centres))[:, None] == nearest(points, centres, 1)[0].T


def _gaps(half: _Halves) -> Array:
    """Return the distance between every two means, in standard deviations along the line that joins them."""
    lines = half.means[:, None] - half.means
    covariances = (half.covariances[:, None] + half.covariances) / 2
    spreads = np.einsum("abi,abij,abj->ab", lines, covariances, lines)
    return np.sum(lines**2, axis=2) / np.sqrt(np.maximum(spreads, 1e-30))


def _widest_gap(gaps: Array) -> tuple[float, Array]:
    """Return the longest edge of the clusters' minimum spanning tree, and which lie on one side of it."""
    tree = minimum_spanning_tree(gaps + 1e-6).toarray()  # a length of 0 would be no link
    sides = connected_components((tree > 0) & (tree < tree.max()), directed=False)[1]
    return tree.max(), sides == 0

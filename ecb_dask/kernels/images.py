"""Edge-aware means over a pixel's neighbours. An image here is channels × lines × columns.

A *ring* is the 8 pixels at one distance along the lines, the columns and the diagonals. A neighbour counts by
its *affinity*, exp(−‖difference of the two pixels' components‖²), so little passes an edge.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ecb_dask.kernels.arrays import Array

DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))  # and their opposites

Region = tuple[slice, slice]


def ring_offsets(distances: Sequence[int]) -> Array:
    """Return the steps, in lines and columns, from a pixel to itself and then to each ring in turn."""
    ring = np.vstack([DIRECTIONS, np.negative(DIRECTIONS)])
    return np.vstack([[0, 0], *(distance * ring for distance in distances)])


def affinity(differences: Array) -> Array:
    """Return affinities from the components' differences (channels first), or 0 where a pixel has no data."""
    squared = np.einsum("c...,c...->...", differences, differences)
    near = squared < 40  # which NaN is not; and subnormal weights would be slow
    return np.exp(-squared, out=np.zeros_like(squared), where=near)


def _pairs(shape: Sequence[int], distance: int) -> Iterator[tuple[Region, Region]]:
    """Yield, for each direction, the pixels that have a neighbour that way, and those neighbours."""
    for direction in DIRECTIONS:
        steps = [(distance * step, length) for step, length in zip(direction, shape, strict=True)]
        (top, left), (bottom, right) = (
            [slice(max(-sign * step, 0), max(length - max(sign * step, 0), 0)) for step, length in steps]
            for sign in (1, -1)
        )
        yield (top, left), (bottom, right)


def ring_sums(values: Array, components: Array, distance: int) -> tuple[Array, Array]:
    """Return each pixel's sum of `values` over one ring, weighted by affinity; and the sum of the weights."""
    sums, weights = np.zeros_like(values), np.zeros(values.shape[1:], values.dtype)
    for here, there in _pairs(values.shape[1:], distance):
        link = affinity(components[:, *here] - components[:, *there])
        weights[here] += link
        weights[there] += link
        for channel, total in zip(values, sums, strict=True):
            total[here] += link * channel[there]
            total[there] += link * channel[here]
    return sums, weights


def cascade(components: Array, distances: Sequence[int]) -> Iterator[Array]:
    """Yield the components, and then ever smoother copies: an edge-avoiding à trous transform.

    Each averages the last over the next ring, so doubling distances fill a wide square at little cost.
    `components` is NaN on no-data, where the results are 0.
    """
    level = np.nan_to_num(components)
    yield level
    for distance in distances:
        sums, weights = ring_sums(level, components, distance)
        level = (level + sums) / (1 + weights)
        yield level


def ring_means(values: Array, components: Array, distances: Sequence[int]) -> Iterator[Array]:
    """Yield the values, then their means over the pixel and its first ring, its first two, and so on."""
    total, weight = values, np.ones(values.shape[1:], values.dtype)
    yield values
    for distance in distances:
        sums, weights = ring_sums(values, components, distance)
        total, weight = total + sums, weight + weights
        yield total / weight


def ring_means_at(values: Array, affinities: Array) -> Array:
    """Compute `ring_means` at single pixels, and return an array of pixels × means × channels.

    `values` is pixels × `ring_offsets` × channels, and `affinities` pixels × `ring_offsets`.
    """
    ends = np.arange(0, affinities.shape[1], 2 * len(DIRECTIONS))
    within = np.arange(affinities.shape[1]) <= ends[:, None]
    weights = affinities[:, None] * within
    return (weights / weights.sum(axis=2, keepdims=True)) @ values

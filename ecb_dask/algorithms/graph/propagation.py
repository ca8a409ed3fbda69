"""Class probabilities spread along a graph, or along one block of it: eq. 5.2, applied many times over."""

from typing import NamedTuple, Self

import numpy as np

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, Matrix, one_hot, stochastic_rows, weights_matrix


class Schedule(NamedTuple):
    steps: int
    anchor: float  # the weight of a node's prior against its neighbours' mean
    sharpening: float  # means blur, so each is raised to the power of 1 plus this

    @classmethod
    def for_graph_weight(cls, weight: float) -> Self:
        """Return the schedule for a graph that has this weight among the views.

        Labels are surer than any prior, so even a weak pull along wrong edges would undo a good one. The
        neighbours therefore outweigh a node's prior by the cube of the odds on the graph.
        """
        anchor = (1 - weight) ** 3 / ((1 - weight) ** 3 + weight**3)
        return cls(round(TUNING.propagation_steps * weight), min(anchor, 0.999), TUNING.sharpening * weight)


class Clamps(NamedTuple):
    """The nodes that hold labels, and the mean of each node's one-hot labels."""

    nodes: Array
    targets: Array

    @classmethod
    def of(cls, nodes: Array, codes: Array, n_classes: int) -> Self:
        distinct, places = np.unique(nodes, return_inverse=True)
        members = weights_matrix(places[:, None], np.ones((len(nodes), 1), np.float32), len(distinct))
        return cls(distinct, stochastic_rows(members.T @ one_hot(codes, n_classes)))


def propagate(
    walk: Matrix,
    prior: Array,
    clamps: Clamps,
    schedule: Schedule,
    start: Array | None = None,
    sizes: Array | None = None,
) -> Array:
    """Average each node's probabilities with its neighbours' and its prior, step by step, and return them.

    `start` has a row for each of `walk`'s columns. Those beyond the nodes are a halo, which stays fixed. With
    `sizes`, the rows that each node stands for, every class keeps the share that the prior gives it.
    """
    spread, n_nodes = np.array(prior if start is None else start), len(prior)
    pull = np.float32(schedule.anchor / (1 - schedule.anchor)) * prior + np.float32(1e-9)
    shares = None if sizes is None else sizes @ prior
    spread[clamps.nodes] = clamps.targets
    for _ in range(schedule.steps):
        mean = walk @ spread
        mean += pull
        np.log(mean, out=mean)  # with exp, twice as quick as a power
        mean *= np.float32(1 + schedule.sharpening)
        np.exp(mean, out=mean)
        if sizes is not None:
            mean *= shares / (sizes @ mean)
        spread[:n_nodes] = stochastic_rows(mean)
        spread[clamps.nodes] = clamps.targets
    return spread[:n_nodes] if len(spread) == n_nodes else spread[:n_nodes].copy()

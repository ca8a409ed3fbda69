"""The plain models that views and learners are made of. Each gives a score for every row and class."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.rbf import design_tiles
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.stored import stored


class Scorer(Protocol):
    def scores(self, inputs: Inputs) -> Array: ...


@stored("linear")
class Linear:
    """On "features" it is a linear classifier, and on landmark "weights" a landmark table."""

    reads: str
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        return getattr(inputs, self.reads) @ self.weights + self.bias


@stored("gated")
class Gated:
    """A table with a row for each component of a mixture whose posterior is linear in the coordinates."""

    gates: Array
    gate_bias: Array
    table: Array

    def posterior(self, inputs: Inputs) -> Array:
        return softmax(inputs.coordinates[:, : len(self.gates)] @ self.gates + self.gate_bias)

    def scores(self, inputs: Inputs) -> Array:
        return self.posterior(inputs) @ self.table


@stored("rbf")
class RBFNetwork:
    """Σ weights·exp(−γ‖x − centre‖²) + bias, on "points" or on "features"."""

    reads: str
    centres: Matrix
    gammas: Array
    weights: Array
    bias: Array

    @classmethod
    def joined(cls, networks: Sequence["RBFNetwork"]) -> "RBFNetwork":
        """Their sum as one network, so that a block needs one distance product."""
        arrays = (
            np.concatenate([getattr(n, name) for n in networks]) for name in ("centres", "gammas", "weights")
        )
        return cls(networks[0].reads, *arrays, np.sum([n.bias for n in networks], axis=0))  # type: ignore[call-arg]

    def outputs(self, X: Matrix) -> Array:
        outputs = np.empty((X.shape[0], len(self.bias)), np.float32)
        for tile, design in design_tiles(X, self.centres, self.gammas):
            outputs[tile] = design @ self.weights
        return outputs + self.bias

    def scores(self, inputs: Inputs) -> Array:
        return self.outputs(getattr(inputs, self.reads))


@stored("blend")
class Blend:
    """A weighted mean of class probabilities.

    One scorer may hold several members side by side, which then share its products.
    """

    scorers: tuple[Scorer, ...]
    shares: tuple[Array, ...]  # for each scorer, the weight of each of its members

    def proba(self, inputs: Inputs) -> Array:
        return sum(
            mixed(scorer.scores(inputs), shares)
            for scorer, shares in zip(self.scorers, self.shares, strict=True)
        )

    def scores(self, inputs: Inputs) -> Array:
        return log_scores(self.proba(inputs))


def mixed(scores: Array, shares: Array) -> Array:
    members = np.split(scores, len(shares), axis=1)
    return sum(np.float32(share) * softmax(member) for share, member in zip(shares, members, strict=True))


def log_scores(proba: Array) -> Array:
    """The floor leaves the rounds a finite way to go, however sure the start is."""
    return np.log(proba + np.float32(0.01 / proba.shape[1]))

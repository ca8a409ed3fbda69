"""The plain models that views and learners are made of. Each gives a score for every row and class."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix, dense, tiles
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.rbf import design_tiles
from ecb_dask.kernels.trees import vote_shares
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.stored import stored


class Scorer(ABC):
    """A model whose scores are some basis functions of the row, times `weights`, plus `bias`."""

    weights: Array
    bias: Array

    @abstractmethod
    def scores(self, inputs: Inputs) -> Array: ...

    def picked(self: Any, columns: Array, factors: Array) -> Any:
        """Return the scorer of `scores[:, columns] * factors`."""
        weights, bias = self.weights[:, columns] * factors, self.bias[columns] * factors
        return replace(self, weights=np.ascontiguousarray(weights, np.float32), bias=bias.astype(np.float32))


@stored("linear")
class Linear(Scorer):
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        return inputs.features @ self.weights + self.bias


@stored("landmark-table")
class LandmarkTable(Scorer):
    """Scores a row by the weighted mean of its nearest landmarks' scores."""

    weights: Array
    bias: Array

    def outputs(self, Z: Matrix) -> Array:
        return Z @ self.weights + self.bias

    def scores(self, inputs: Inputs) -> Array:
        return self.outputs(inputs.weights)


@stored("mixture-table")
class MixtureTable(Scorer):
    """A row of scores for each component of a mixture whose log posterior is linear in the coordinates."""

    gates: Array
    gate_bias: Array
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        return posterior(inputs, self.gates, self.gate_bias) @ self.weights + self.bias


def posterior(inputs: Inputs, gates: Array, gate_bias: Array) -> Array:
    """Return each row's probability of each component of a mixture."""
    return softmax(inputs.coordinates[:, : len(gates)] @ gates + gate_bias)


@stored("rbf")
class RBFNetwork(Scorer):
    """A network with the basis exp(−γ‖x − centre‖²). `reads` says whether x is "points" or "features"."""

    reads: str
    centres: Matrix
    gammas: Array
    weights: Array
    bias: Array

    @classmethod
    def joined(cls, networks: Sequence["RBFNetwork"]) -> "RBFNetwork":
        """Return the networks' sum as one network, so that a block's distances take only one product."""
        return cls(
            networks[0].reads,
            np.concatenate([network.centres for network in networks]),
            np.concatenate([network.gammas for network in networks]),
            np.concatenate([network.weights for network in networks]),
            np.sum([network.bias for network in networks], axis=0),
        )

    def outputs(self, X: Matrix) -> Array:
        outputs = np.empty((X.shape[0], len(self.bias)), np.float32)
        for tile, design in design_tiles(X, self.centres, self.gammas):
            outputs[tile] = design @ self.weights
        return outputs + self.bias

    def scores(self, inputs: Inputs) -> Array:
        return self.outputs(inputs.points if self.reads == "points" else inputs.features)


@stored("ramps")
class Ramps:
    """Features that each rise from 0 to their height between two quantiles of a column.

    The squared distance between two rows' ramps is close to the summed differences of their ranks.
    """

    columns: Array
    lows: Array
    highs: Array
    heights: Array

    def of(self, features: Matrix) -> Array:
        risen = (dense(features[:, self.columns]) - self.lows) / (self.highs - self.lows)
        return np.clip(risen, 0, 1, out=risen) * self.heights


@stored("rank-rbf")
class RankNetwork(Scorer):
    """An RBF network on a table's ramps."""

    ramps: Ramps
    centres: Array
    gammas: Array
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        X = inputs.features
        network = RBFNetwork("features", self.centres, self.gammas, self.weights, self.bias)
        parts = tiles(X.shape[0], len(self.ramps.columns), 2**20)
        return np.concatenate([network.outputs(self.ramps.of(X[tile])) for tile in parts])


@stored("trees")
class Trees(Scorer):
    """A forest, whose basis is each class's share of the votes. `kernels.trees` describes the arrays."""

    roots: Array
    columns: Array
    thresholds: Array
    children: Array
    weights: Array
    bias: Array

    def scores(self, inputs: Inputs) -> Array:
        nodes = self.roots, self.columns, self.thresholds, self.children
        return vote_shares(inputs.features, *nodes, len(self.weights)) @ self.weights + self.bias


@stored("blend")
class Blend:
    """A weighted mean of class probabilities.

    One scorer may hold several members side by side, which then share its basis.
    """

    scorers: tuple[Scorer, ...]
    shares: tuple[Array, ...]  # for each scorer, the weight of each of its members

    def proba(self, inputs: Inputs) -> Array:
        parts = zip(self.scorers, self.shares, strict=True)
        return np.sum([mixed(scorer.scores(inputs), shares) for scorer, shares in parts], axis=0, dtype="f4")

    def scores(self, inputs: Inputs) -> Array:
        return log_scores(self.proba(inputs))


def mixed(scores: Array, shares: Array) -> Array:
    """Return the weighted mean of the softmax of several members, whose scores lie side by side.

    Each tile is transposed, since NumPy is quick only along a long last axis.
    """
    proba = np.empty((len(scores), scores.shape[1] // len(shares)), np.float32)
    for tile in tiles(*scores.shape):
        members = scores[tile].T.copy().reshape(len(shares), proba.shape[1], -1)
        members -= members.max(axis=1, keepdims=True)
        np.exp(np.maximum(members, -60, out=members), out=members)
        members *= shares.astype(np.float32)[:, None, None] / members.sum(axis=1, keepdims=True)
        proba[tile] = members.sum(axis=0).T
    return proba


def log_scores(proba: Array) -> Array:
    """Return log probabilities, with a floor so that boosting can correct even the surest answer."""
    return np.log(proba + np.float32(0.01 / proba.shape[1]))

"""The held-out labels weigh the pixel's own answer against its surroundings', and say how far to smooth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

from ecb_dask.algorithms.spatial.context import ContextFit
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.images import ring_means_at
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.scorers import log_scores
from ecb_dask.models.surroundings import Filters, Stencils, Surroundings

INVERSE_TEMPERATURES = np.array([2, 4, 8, 16], np.float32)  # of ridge scores
PIXEL_SCALE = 0.25  # brings log probabilities to the size of ridge scores


def pixel_scores_around(near: Stencils, held_out: Array) -> Array:
    """Estimate what the pixel model would say around each label, had it not seen the label's group.

    That is known only at the label itself. A neighbour is taken to lose as much, times its affinity.
    """
    lost = near.pixel_proba[:, :1] - held_out[:, None]
    proba = np.maximum(near.pixel_proba - near.affinities[:, :, None] * lost, 0)
    return PIXEL_SCALE * log_scores(proba.reshape(-1, proba.shape[2])).reshape(proba.shape)


def smoothed_candidates(scores: Sequence[Array], affinities: Array) -> Array:
    """Smooth each candidate's probabilities around the labels, at every temperature and reach.

    The result is labels × candidates × temperatures × reaches × classes.
    """

    def smoothed(around: Array) -> Array:
        return ring_means_at(softmax(around.reshape(-1, around.shape[2])).reshape(around.shape), affinities)

    proba = np.array([[smoothed(factor * around) for factor in INVERSE_TEMPERATURES] for around in scores])
    return np.moveaxis(proba, 2, 0)


class Weights(NamedTuple):
    """The weights of the candidates and reaches.

    Row u leaves unit u out, and the last row leaves none out.
    """

    candidates: Array  # the pixel model, and then every penalty of every context fit
    temperatures: Array  # for each candidate, a place in INVERSE_TEMPERATURES
    reaches: Array

    def held_out(self, proba: Array, units: Array) -> Array:
        """Blend the `smoothed_candidates` at each label, with weights that did not see that label either."""
        at_best = np.take_along_axis(proba, self.temperatures[units][:, :, None, None, None], axis=2)[:, :, 0]
        blend = np.einsum("lc,lr,lcrk->lk", self.candidates[units], self.reaches[units], at_best)
        return blend.astype(np.float32)


def weigh(proba: Array, codes: Array, units: Array, weights: Array, n_independent: float) -> Weights:
    """Weigh the candidates by prior and Brier score, like the views.

    `proba` is from `smoothed_candidates`. Each label has a class's code, a unit that is held out together,
    and a weight, which is 0 if it cannot be tested.
    """
    n_candidates, n_classes = proba.shape[1], proba.shape[4]
    briers = ((proba - one_hot(codes, n_classes)[:, None, None, None]) ** 2).sum(axis=4)
    by_unit = np.zeros((units.max() + 2, *briers.shape[1:]))
    np.add.at(by_unit, units, weights[:, None, None, None] * briers)
    remaining = weights.sum() - np.bincount(units, weights, len(by_unit))
    loss = (by_unit.sum(axis=0) - by_unit) / np.maximum(remaining, 1)[:, None, None, None]

    evidence = TUNING.image_strength * np.sqrt(min(n_independent, TUNING.most_evidence))
    # Where no label can tell, the temperature that leaves the pixel model as it is wins the tie.
    ties = 1e-6 * (INVERSE_TEMPERATURES * PIXEL_SCALE == 1)[:, None]
    support = ties - evidence * np.log(loss + TUNING.loss_floor) + np.log(TUNING.smoothing_priors)
    temperatures = support.max(axis=3).argmax(axis=2)
    support = np.take_along_axis(support, temperatures[:, :, None, None], axis=2)[:, :, 0]

    # Labels seldom lie on borders, where surroundings do their harm. So the better the pixel does alone,
    # the less is the prior of the surroundings and of smoothing; and the former's is at most the pixel's.
    pixel_loss = loss[:, 0, :, 0].min(axis=1)
    odds = np.minimum((remaining * pixel_loss / TUNING.loss_floor + 1) / (remaining + 1), 1)
    support[:, 1:] += np.log(odds / (n_candidates - 1))[:, None, None]
    support[:, 0, 1:] += np.log(odds)[:, None]
    joint = scipy.special.softmax(support, axis=(1, 2))
    # Labels lie near each other and away from borders, so they earn the candidates only half their log odds.
    candidates = np.sqrt(joint.sum(axis=2) * np.r_[n_candidates - 1, np.ones(n_candidates - 1)])
    return Weights(candidates / candidates.sum(axis=1, keepdims=True), temperatures, joint.sum(axis=1))


def as_surroundings(weights: Weights, fits: Sequence[ContextFit], filters: Filters) -> Surroundings:
    """Build the uncalibrated `Surroundings` from the candidates that have weight."""
    shares, factors = weights.candidates[-1], INVERSE_TEMPERATURES[weights.temperatures[-1]]
    shares = np.where(shares >= TUNING.negligible * shares.max(), shares, 0)
    shares /= shares.sum()
    networks = []
    for fit, of_fit in zip(fits, np.split(np.arange(1, len(shares)), len(fits)), strict=True):
        if len(penalties := np.flatnonzero(shares[of_fit])):
            networks.append(fit.network(penalties, factors[of_fit][penalties], shares[of_fit][penalties]))
    return Surroundings(
        filters=filters,
        pixel_share=float(shares[0]),
        pixel_inverse_temperature=float(factors[0] * PIXEL_SCALE),
        networks=tuple(networks),
        smoothing=weights.reaches[-1].astype(np.float32),
        inverse_temperature=1.0,
        offsets=np.zeros(fits[0].biases.shape[1], np.float32),
    )

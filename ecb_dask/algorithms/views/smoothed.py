"""Classes are round, or parted by planes, once each row has been averaged with its neighbours."""

import numpy as np

from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.view import MAX_BASIS, Candidates, View
from ecb_dask.kernels.arrays import Array, one_hot, unit_rows
from ecb_dask.kernels.discriminants import balanced_ridge, class_means, gaussian_em, self_trained, whitened
from ecb_dask.kernels.ridge import feature_spectrum
from ecb_dask.models.anchors import AnchorLinear
from ecb_dask.models.stored import stored

EM_STEPS = 5  # run to its end, EM forgets the labels
LOG_ODDS_SCALE = 1 / 32  # brings a Gaussian's log odds to the size of ridge scores


@stored("smoothed-view")
class SmoothedView(View):
    """Ridge regression and class means, on the smoothed points."""

    name = "smoothed"
    slow = True

    def prior(self, given: LabelledSet) -> float:
        return TUNING.prior_odds * given.sufficiency**4

    def fit(self, given: LabelledSet) -> Candidates:
        points, reference = given.smoothed_points, given.smoothed_reference_points
        ridges = given.ridges(feature_spectrum(points), points, reference)
        weights, bias, held_out = given.cross_validated(
            lambda kept: class_means(points[kept], given.targets[kept]), points
        )
        scorer = AnchorLinear(given.anchors, True, np.c_[ridges.weights, weights], np.r_[ridges.bias, bias])
        return Candidates(scorer, np.hstack([ridges.held_out, held_out]), np.r_[given.ridge_priors, 1] / 2)


def _first_guess(given: LabelledSet, kept: Array) -> tuple[Array, Array]:
    """Fit a ridge regression on the smoothed points of the labels numbered in `kept`."""
    points = given.smoothed_points[kept]
    penalty = points.shape[1] / len(kept)  # a row's variance, against the sum over the labels
    return balanced_ridge(points, given.targets[kept], penalty / 3)


@stored("self-training-view")
class SelfTrainingView(View):
    """Planes through the rows that a ridge regression on the smoothed points is surest of."""

    name = "self-training"

    def prior(self, given: LabelledSet) -> float:
        return given.sufficiency**4

    def fit(self, given: LabelledSet) -> Candidates:
        anchors = given.anchors
        points, unlabelled = anchors.placed(given.inputs), anchors.points[: 2 * TUNING.reference_rows]
        smoothed = unit_rows(anchors.smoothed[: len(unlabelled)], anchors.angular)

        def train(kept: Array) -> tuple[Array, Array]:
            kept = np.flatnonzero(kept)[:MAX_BASIS]
            weights, bias = _first_guess(given, kept)
            return self_trained(points[kept], given.targets[kept], unlabelled, smoothed @ weights + bias)

        weights, bias, held_out = given.cross_validated(train, points)
        return Candidates(AnchorLinear(anchors, False, weights, bias), held_out, np.ones(1))


@stored("gaussian-view")
class GaussianView(View):
    """Each class is one Gaussian, and all have one shape. EM moves them from the labels to the rows."""

    name = "gaussian"
    adapts = True

    def prior(self, given: LabelledSet) -> float:
        return given.sufficiency**4

    def fit(self, given: LabelledSet) -> Candidates:
        anchors, n = given.anchors, min(len(given.targets), MAX_BASIS)
        points, rows = anchors.placed(given.inputs), np.flatnonzero(given.unlabelled)
        both = np.vstack([points[:n], anchors.placed(given.reference)[rows]])
        smoothed = np.vstack([given.smoothed_points[:n], given.smoothed_reference_points[rows]])
        Z, mean, whitening = whitened(both)

        def train(kept: Array) -> tuple[Array, Array]:
            kept = np.flatnonzero(kept[:n])
            weights, bias = _first_guess(given, kept)
            proba = one_hot((smoothed @ weights + bias).argmax(axis=1), given.labels.n_classes)
            proba[kept] = given.targets[kept]
            weights, bias = gaussian_em(Z, proba, kept, EM_STEPS)
            weights = whitening @ weights
            return LOG_ODDS_SCALE * weights, LOG_ODDS_SCALE * (bias - mean @ weights)

        weights, bias, held_out = given.cross_validated(train, points)
        return Candidates(AnchorLinear(anchors, False, weights, bias), held_out, np.ones(1))

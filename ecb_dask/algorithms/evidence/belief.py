"""What the held-out labels let us believe of the unlabelled rows."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.evidence.estimate import (
    error_interval,
    expected_errors,
    held_out_factor,
    inverse_temperature_for,
)
from ecb_dask.algorithms.evidence.shares import estimated_offsets, sample_shares, with_even_labels
from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.loss import share_offsets, softmax
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.scorers import log_scores
from ecb_dask.models.stored import stored

LEAST_ROWS = 200
FEW_ROWS, MANY_ROWS = 2, 20  # of the sample, for a class to be called starved


def source_shares(held_out: Array, codes: Array, testable: Array) -> Array:
    """Return the class shares that a model assumes: its mean calibrated probabilities on held-out labels.

    `codes` has all labels, the held-out ones first. One that was not tested counts for its own class.
    """
    untested = np.delete(codes, np.flatnonzero(testable))
    counts = held_out[testable].sum(axis=0) + np.bincount(untested, minlength=held_out.shape[1])
    return counts / len(codes) + 1e-9


@stored("belief")
class Belief:
    """A model's calibrated scores on a sample, from which its error and the class shares are estimated."""

    scores: Array  # calibrated, of a uniform sample of the unlabelled rows, under the labels' class shares
    label_shares: Array
    to_shares: Array  # offsets from those shares to the rows' own, as estimated
    n_labels: float  # how many independent ones the held-out labels are worth
    lone: float = 0.0  # the share of the labels that are alone in their class
    inverse_temperature: float = 1.0  # that calibrated the scores
    more_doubt: float = 0.0  # the part of the doubt that no held-out label showed, and that may be needless

    @classmethod
    def of(cls, held_out: Array, on_reference: Array, given: LabelledSet, more_doubt: float = 0) -> "Belief":
        """Calibrate a model by its probabilities for the held-out labels, and for the reference rows.

        `more_doubt` is the share of wrong answers among the rows that the held-out labels do not show.
        """
        testable, codes = given.testable, given.labels.codes[: given.n_judged]
        n = given.n_independent
        factor = held_out_factor(held_out[testable], codes[testable], given.weights[testable], n)
        held_out = factor * log_scores(held_out)
        unlabelled = factor * log_scores(on_reference[given.unlabelled])
        # Where nearly every row has a label, the held-out ones stand for new rows.
        scores = np.vstack([unlabelled, held_out[: max(LEAST_ROWS - len(unlabelled), 0)]])
        shares = source_shares(softmax(held_out), given.labels.codes, testable)
        offsets = estimated_offsets(scores, shares, n)
        offsets = with_even_labels(offsets, scores, held_out[testable], codes[testable], n)
        belief = cls(scores, shares, offsets, n, float(np.mean(~testable)), float(factor), more_doubt)
        softer = inverse_temperature_for(scores, (1 - belief.doubt) * (1 - more_doubt)) if more_doubt else 1
        return replace(belief, scores=np.float32(softer) * scores, inverse_temperature=softer * float(factor))

    @property
    def doubt(self) -> float:
        """The expected error on the sample, which is 1 minus the mean confidence."""
        return 1 - float(softmax(self.scores).max(axis=1).mean(dtype=np.float64))

    @property
    def error(self) -> float:
        """The expected error under default settings, or NaN if no label could be held out."""
        if not self.n_labels:
            return np.nan
        return expected_errors(*self.answers(Settings()), self.unseen, self.n_labels)[0]

    @property
    def unseen(self) -> float:
        """The estimated share of rows whose class has no label.

        Classes that chance left out hold about as many rows as those that it hit once (Good and Turing).
        """
        return min(self.lone, TUNING.most_unseen)

    def offsets(self, settings: Settings) -> tuple[Array, Array]:
        """Return the offsets that give the scores the rows' class shares, and those of `class_weight`."""
        if settings.class_prior is not None:
            to_shares = share_offsets(self.scores, settings.class_prior)
        elif settings.structure == "auto":
            to_shares = self.to_shares
        else:  # The thesis keeps the labels' shares.
            to_shares = np.zeros(len(self.label_shares), np.float32)
        if settings.class_weight is None:
            return to_shares, np.zeros_like(to_shares)
        if isinstance(settings.class_weight, str):  # against the shares that the model itself gives
            return to_shares, -np.log(sample_shares(self.scores + to_shares)).astype(np.float32)
        return to_shares, np.log(settings.class_weight).astype(np.float32)

    def answers(self, settings: Settings) -> tuple[Array, Array]:
        """Return the sample's probabilities, and the class that each of its rows is given."""
        to_shares, by_weight = self.offsets(settings)
        scores = self.scores + to_shares
        return softmax(scores), (scores + by_weight).argmax(axis=1)

    def assessed(self, assessment: Assessment, settings: Settings) -> Assessment:
        """Fill in an assessment's error, its interval, the precisions and the starved classes."""
        if not self.n_labels:  # With no label to hold out, nothing is known.
            return replace(assessment, estimated_error=np.nan, error_interval=(0.0, 1.0))
        proba, answers = self.answers(settings)
        error, precision = expected_errors(proba, answers, self.unseen, self.n_labels)
        counts, due = np.bincount(answers, minlength=len(precision)), len(answers) * self.label_shares
        starved = tuple(np.flatnonzero((counts <= FEW_ROWS) & (due >= MANY_ROWS)).tolist())
        doubtful, more_unseen = self.unseen + self.more_doubt, self.lone - self.unseen
        interval = error_interval(error, self.n_labels, doubtful, assessment.unlike_share, more_unseen)
        return replace(
            assessment, estimated_error=error, error_interval=interval, precision=precision, starved=starved
        )

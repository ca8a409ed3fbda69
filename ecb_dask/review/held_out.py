"""Reads the predictions that the fit made for each label while that label was held out."""

import numpy as np

from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.folds import is_testable
from ecb_dask.models.assessment import Assessment

NO_ESTIMATE = "no label can be tested against the others until its class has a second, in another group"


def has_estimate(assessment: Assessment) -> bool:
    """Tell whether the error could be estimated. If no label can be held out, the interval is 0 to 1."""
    low, high = assessment.error_interval
    return bool(high - low < 1)


def tested_labels(assessment: Assessment) -> Array:
    """Return the positions in `assessment.judged` of the labels that could be tested.

    A class's only label, or only group, cannot be predicted once it is held out.
    """
    judged = assessment.judged
    groups = np.arange(len(judged.rows)) if judged.groups is None else judged.groups
    return np.flatnonzero(is_testable(judged.codes, groups))


def confusion_counts(assessment: Assessment) -> Array:
    """Count the tested labels by their class (rows) and their predicted class (columns)."""
    judged, tested = assessment.judged, tested_labels(assessment)
    counts = np.zeros((judged.n_classes, judged.n_classes), np.int64)
    np.add.at(counts, (judged.codes[tested], assessment.held_out[tested].argmax(axis=1)), 1)
    return counts


def suspect_labels(assessment: Assessment) -> Array:
    """Return the positions in `assessment.judged` of the mispredicted labels, the most doubtful first."""
    tested = tested_labels(assessment)
    codes, proba = assessment.judged.codes[tested], assessment.held_out[tested]
    odds = proba[np.arange(len(proba)), codes] / proba.max(axis=1)
    doubted = np.flatnonzero(proba.argmax(axis=1) != codes)
    return tested[doubted[np.argsort(odds[doubted], kind="stable")]]


def cautions(assessment: Assessment) -> list[str]:
    """Return warnings about what the estimated error does not show by itself."""
    found = []
    if assessment.unlike_share:
        found.append(
            f"At least {assessment.unlike_share:.0%} of the rows are unlike the labelled ones, as those of "
            "another batch would be, so the error's interval is wider; label some rows from every source."
        )
    if assessment.starved:
        names = ", ".join(map(str, assessment.judged.classes[list(assessment.starved)]))
        found.append(
            f"Almost no row is given to {names}, in spite of the labels; if that is not expected, "
            'label more such rows, or set class_weight="balanced".'
        )
    return found


def gain_in_words(assessment: Assessment) -> str:
    """Say whether the unlabelled rows helped, no more firmly than the interval allows."""
    (low, high), alone = assessment.error_interval, assessment.supervised_error
    if alone > high:
        return "The unlabelled rows helped."
    if alone < low:
        return "The labels alone did better: the data's clusters may not follow the classes."
    if alone > assessment.estimated_error:
        return "The unlabelled rows may have helped, but the labels are too few to be sure."
    return "The labels alone did about as well."

"""What the held-out labels say of the labels themselves."""

import numpy as np

from ecb_dask.kernels.arrays import Array
from ecb_dask.models.assessment import Assessment

NO_ESTIMATE = "no label can be held out and tested until its class has a second label, in another group"


def has_estimate(assessment: Assessment) -> bool:
    """With nothing to hold out, the interval is all of 0 to 1, and the estimate only holds a place."""
    low, high = assessment.error_interval
    return bool(high - low < 1)


def confusion_counts(assessment: Assessment) -> Array:
    """Held-out labels by given class (rows) and predicted class (columns)."""
    judged = assessment.judged
    counts = np.zeros((judged.n_classes, judged.n_classes), np.int64)
    np.add.at(counts, (judged.codes, assessment.held_out.argmax(axis=1)), 1)
    return counts


def suspect_labels(assessment: Assessment) -> Array:
    """Positions in `assessment.judged` of the labels that the others contradict, most strongly first.

    A class's only label is no suspect: held out, it cannot be predicted.
    """
    judged, proba = assessment.judged, assessment.held_out
    given = proba[np.arange(len(proba)), judged.codes]
    odds = given / proba.max(axis=1)
    groups = np.arange(len(proba)) if judged.groups is None else judged.groups
    witnesses = np.bincount(np.unique([judged.codes, groups], axis=1)[0], minlength=judged.n_classes)
    doubted = np.flatnonzero((odds < 1) & (witnesses[judged.codes] > 1))
    return doubted[np.argsort(odds[doubted], kind="stable")]


def cautions(assessment: Assessment) -> list[str]:
    """What the estimate of the error would not tell by itself."""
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
    """Whether the unlabelled rows helped, said no more firmly than the interval allows."""
    (low, high), alone = assessment.error_interval, assessment.supervised_error
    if alone > high:
        return "The unlabelled rows helped."
    if alone < low:
        return "The labels alone did better: the data's clusters may not follow the classes."
    if alone > assessment.estimated_error:
        return "The unlabelled rows may have helped, but the labels are too few to be sure."
    return "The labels alone did about as well."

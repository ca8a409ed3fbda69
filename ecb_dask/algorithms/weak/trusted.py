"""The trusted labels as judges of the sources: what each is worth, and how they are held out."""

from typing import NamedTuple

import numpy as np

from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.folds import deal_folds, is_testable
from ecb_dask.models.labels import Labels

FOLDS = 5


class Trusted(NamedTuple):
    """Trusted labels on the rows of a sample."""

    places: Array  # of their rows in the sample
    codes: Array
    weights: Array  # what each is worth, in labels that were drawn at random, one by one
    groups: Array  # from 0; a label with no group has one to itself

    @classmethod
    def of(cls, labels: Labels, rows: Array) -> "Trusted":
        """`rows` are the sample's row numbers, in order."""
        groups = np.arange(len(labels.rows)) if labels.groups is None else labels.groups
        groups = np.unique(groups, return_inverse=True)[1]
        weights = label_weights(labels.codes, groups)
        return cls(np.searchsorted(rows, labels.rows), labels.codes, weights, groups)

    def subset(self, kept: Array | slice) -> "Trusted":
        return Trusted(*(field[kept] for field in self))

    def targets(self, n_classes: int) -> Array:
        """Labels × classes, with each label's weight under its class."""
        return one_hot(self.codes, n_classes) * self.weights[:, None]

    def folds(self) -> list[Array]:
        """A mask of the labels for each fold. A group stays together, and each class is spread over them."""
        folds = deal_folds(self.codes, self.groups, FOLDS)
        return [folds == fold for fold in np.unique(folds)]

    def testable(self) -> Array:
        """Which labels leave some of their class behind when their group is held out."""
        return is_testable(self.codes, self.groups)


def label_weights(codes: Array, groups: Array) -> Array:
    """A group of one class, such as a polygon, was one decision, and its labels share a weight of 1.

    A group that is as mixed as all the labels are, such as a donor, was labelled row by row, and each of its
    labels weighs 1. Between the two, the weight follows the group's Gini impurity.
    """
    if not len(codes):
        return np.empty(0, np.float32)
    (owners, _), counts = np.unique([groups, codes], axis=1, return_counts=True)
    sizes = np.bincount(groups)
    impurity = 1 - np.bincount(owners, counts**2) / sizes**2
    overall = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
    mixed = np.minimum(impurity / max(overall, 1e-9), 1)
    return (mixed + (1 - mixed) / sizes)[groups].astype(np.float32)

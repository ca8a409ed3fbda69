"""How many of the unlabelled rows will be wrong."""

import numpy as np
from scipy.stats import beta

from ecb_dask.algorithms.evidence.weights import independent_labels
from ecb_dask.algorithms.labelled import LabelledSet
from ecb_dask.kernels.arrays import Array

SHARE_OF_LABELS = 0.75  # held-out errors share their training labels, and so vary as fewer trials would


def error_estimate(held_out: Array, given: LabelledSet) -> tuple[float, tuple[float, float]]:
    """The held-out error, and its 90% interval (Clopper and Pearson), for which a group counts once."""
    wrong, testable = held_out.argmax(axis=1) != given.labels.codes[: given.n_judged], given.testable
    error = float(wrong[testable].mean()) if testable.any() else 0.5
    n = SHARE_OF_LABELS * independent_labels(np.bincount(given.units[: given.n_judged], testable))
    # A lone label may have been sought out, or may stand for classes that chance left out.
    worst = max(error, float(wrong.mean()))
    low = beta.ppf(0.05, n * error, n * (1 - error) + 1) if n * error > 0 else 0
    high = beta.ppf(0.95, n * worst + 1, n * (1 - worst)) if n * (1 - worst) > 0 else 1
    return error, (float(low), float(high))

"""Raises the doubt about rows on which the weak labels and the features disagree, so they are suggested."""

from dataclasses import replace
from typing import Any

import numpy as np

from ecb_dask.blocks import Executor, Rows
from ecb_dask.kernels.arrays import margins, one_hot
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.weak import LEAST_PROBABILITY, WeakModel
from ecb_dask.review.stratified import StratifiedSample


def with_disagreement(
    sample: StratifiedSample, rows: Rows, model: Any, executor: Executor
) -> StratifiedSample:
    """Return the sample with the weak labels' evidence added to the features' probabilities.

    Where the two name different classes, the one that loses gets up to half of the probability, by how sure
    the weak labels are. The row is then in doubt between the two. A useless source is never sure, so it
    causes no doubt.
    """
    if rows.weak is None or not isinstance(model, WeakModel) or not len(sample.rows):
        return sample
    [votes] = executor.compute([rows.weak.take(sample.rows, rows.bounds)])
    evidence = model.evidence(votes)
    both, by_sources = softmax(np.log(sample.proba + LEAST_PROBABILITY) + evidence), softmax(evidence)
    said, seen = by_sources.argmax(axis=1), sample.proba.argmax(axis=1)
    loser = one_hot(np.where(both.argmax(axis=1) == said, seen, said), both.shape[1])
    share = ((said != seen) * margins(by_sources) / 2)[:, None]
    return replace(sample, proba=(1 - share) * both + share * loser)

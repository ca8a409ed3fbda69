"""Rows on which the sources and the features disagree are worth a label."""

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
    """The sample with the sources' say in its probabilities, which until now came from the features alone.

    Where the two name different classes, the loser gets up to half, by how firmly the sources speak. So
    the row is in doubt between the two, and a source that is junk makes no doubt.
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

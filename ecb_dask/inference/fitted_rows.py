"""The fitted rows' probabilities, without a pass over the data where the graph has answered every row."""

from itertools import pairwise

import numpy as np

from ecb_dask.blocks import Lazy, Rows, share, task
from ecb_dask.inference.answers import AnsweredRows, Fitted, answers_within
from ecb_dask.inference.finish import predict_blocks, with_labels
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import Prediction


def fitted_proba(rows: Rows, fitted: Fitted, given: Labels) -> list[Lazy]:
    """Return a lazy array of probabilities for each block of `rows`."""
    model, answers = fitted
    if answers is None or not answers.complete or not isinstance(model, ECBModel):
        return [task("proba", getattr, part, "proba") for part in predict_blocks(rows, fitted, given)]
    labels = share(given)
    return [
        task("predict", _known, answers.covering(*span), *span, labels)
        for span in pairwise(rows.bounds.tolist())
    ]


def _known(answers: list[AnsweredRows], start: int, stop: int, given: Labels) -> Array:
    return with_labels(Prediction(answers_within(answers, start, stop)[1], np.empty(0)), start, given).proba

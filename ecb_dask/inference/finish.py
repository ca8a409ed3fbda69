"""The one place where predictions are finished."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ecb_dask.blocks import Lazy, Rows, share, task
from ecb_dask.inference.answers import AnsweredRows, Fitted, answers_within
from ecb_dask.inference.image import predict_image, surroundings_of
from ecb_dask.kernels.arrays import Matrix, one_hot
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import Prediction, Predictor


def predict_blocks(
    rows: Rows, model: Predictor | Fitted, given: Labels | None = None, blocks: Iterable[int] | None = None
) -> list[Lazy]:
    """A `Prediction` for every block, or for those numbered. `given` is for the rows that were fitted."""
    model, answers = model if isinstance(model, Fitted) else Fitted(model)
    bounds = rows.bounds
    numbers = list(range(len(bounds) - 1) if blocks is None else blocks)
    if (surroundings := surroundings_of(model, rows)) is not None:
        shared = share(given)
        parts = zip(predict_image(rows, model, surroundings, numbers), bounds[numbers].tolist(), strict=True)
        return [task("untile", _with_labels, part, first_row, shared) for part, first_row in parts]
    each = [answers.covering(*bounds[i : i + 2]) if answers else [] for i in numbers]
    return rows.map("predict", _finished, model, given, blocks=numbers, each=each)


def _finished(
    block: Matrix,
    first_row: int,
    model: Any,
    given: Labels | None,
    answers: list[AnsweredRows],
) -> Prediction:
    known = [answers_within(answers, first_row, first_row + block.shape[0])] if answers else []
    return _with_labels(model.predict(block, first_row, *known), first_row, given)


def _with_labels(prediction: Prediction, first_row: int, given: Labels | None) -> Prediction:
    proba, novelty = prediction.proba.copy(), prediction.novelty
    if given is not None:  # A given label stands, unless its row holds too little to be judged.
        own = slice(*np.searchsorted(given.rows, [first_row, first_row + len(proba)]))
        proba[given.rows[own] - first_row] = one_hot(given.codes[own], given.n_classes)
        proba[np.isnan(prediction.proba[:, 0])] = np.nan
    return Prediction(proba, novelty)

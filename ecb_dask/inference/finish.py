"""The one place where predictions are finished."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ecb_dask.blocks import Lazy, Rows, share, task
from ecb_dask.inference.answers import Fitted, answers_within
from ecb_dask.inference.image import predict_image, surroundings_of
from ecb_dask.kernels.arrays import Matrix, one_hot, tiles
from ecb_dask.models.labels import Labels
from ecb_dask.models.novelty import doubt_for, of_new_rows
from ecb_dask.models.prediction import Prediction, Predictor
from ecb_dask.models.weak import WeakModel, core_of


def predict_blocks(
    rows: Rows, model: Predictor | Fitted, given: Labels | None = None, blocks: Iterable[int] | None = None
) -> list[Lazy]:
    """Return a lazy `Prediction` for every block, or for those numbered in `blocks`.

    `given` has the labels, if these are the rows that were fitted.
    """
    model, answers = model if isinstance(model, Fitted) else Fitted(model)
    bounds = rows.bounds
    numbers = list(range(len(bounds) - 1) if blocks is None else blocks)
    votes = [rows.weak and rows.weak.votes(*bounds[i : i + 2].tolist()) for i in numbers]
    if (surroundings := surroundings_of(core_of(model), rows)) is not None:
        maps = predict_image(rows, core_of(model), surroundings, numbers)
        if rows.new is False and not isinstance(model, WeakModel):  # Nothing more needs the pixels.
            shared, parts = share(given), zip(maps, bounds[numbers].tolist(), strict=True)
            return [task("untile", with_labels, part, first_row, shared) for part, first_row in parts]
        each = list(map(list, zip(votes, maps, strict=True)))
        return rows.map("finish", _finished, model, given, rows.new, blocks=numbers, each=each)
    known = [answers.covering(*bounds[i : i + 2]) if answers else [] for i in numbers]
    each = [[block_votes, *answered] for block_votes, answered in zip(votes, known, strict=True)]
    return rows.map("predict", _predicted, model, given, rows.new, blocks=numbers, each=each)


def as_new(prediction: Prediction, block: Matrix, model: Any) -> Prediction:
    """Revise a prediction for new rows: one that is unlike the fitted rows is more novel, and less sure.

    Its probabilities move towards equal shares, in the same order. An older model does not know
    what is usual, and keeps its answers.
    """
    if (usual := model.novelty.usual) is None:
        return prediction
    width = max(block.size // block.shape[0], usual.axes.shape[1])
    parts = (model.space.scaling.features(block[tile])[0] for tile in tiles(block.shape[0], width, 2**21))
    found = [(usual.novelty(features), usual.has(features)) for features in parts]
    unusual, is_fitted = map(np.concatenate, zip(*found, strict=True))
    novelty = np.where(is_fitted, prediction.novelty, of_new_rows(prediction.novelty, unusual))
    doubt = (doubt_for(unusual) * ~is_fitted)[:, None]
    return Prediction((1 - doubt) * prediction.proba + doubt / prediction.proba.shape[1], novelty)


def _predicted(
    block: Matrix, first_row: int, model: Any, given: Labels | None, new: bool, parts: list[Any]
) -> Prediction:
    """Predict a block. `parts` has its votes or None, and then any `AnsweredRows` that cover it."""
    votes, *answers = parts
    known = [answers_within(answers, first_row, first_row + block.shape[0])] if answers else []
    prediction = core_of(model).predict(block, first_row, *known)
    return _finished(block, first_row, model, given, new, [votes, prediction])


def _finished(
    block: Matrix, first_row: int, model: Any, given: Labels | None, new: bool, parts: list[Any]
) -> Prediction:
    """Finish a block's prediction. `parts` has its votes or None, and the prediction of the model's core."""
    votes, prediction = parts
    if isinstance(model, WeakModel):
        prediction = model.revise(prediction, block, first_row, votes, fitted=given is not None)
    return with_labels(as_new(prediction, block, model) if new else prediction, first_row, given)


def with_labels(prediction: Prediction, first_row: int, given: Labels | None) -> Prediction:
    proba, novelty = prediction.proba.copy(), prediction.novelty
    if given is not None:  # A given label stands, unless its row holds too little to be judged.
        in_block = slice(*np.searchsorted(given.rows, [first_row, first_row + len(proba)]))
        proba[given.rows[in_block] - first_row] = one_hot(given.codes[in_block], given.n_classes)
        proba[np.isnan(prediction.proba[:, 0])] = np.nan
    return Prediction(proba, novelty)

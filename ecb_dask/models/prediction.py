"""What every fitted model offers."""

from typing import NamedTuple, Protocol

import numpy as np

from ecb_dask.kernels.arrays import Array, Matrix

NO_ANSWER = -1
NOVEL = 0.5  # a row with a higher novelty is called novel


class Prediction(NamedTuple):
    """The probabilities and the novelty of some rows. Both are float32, and NaN on a row with no answer."""

    proba: Array
    novelty: Array


def best_codes(proba: Array) -> Array:
    """Return the code of each row's likeliest class, or `NO_ANSWER`."""
    return np.where(np.isnan(proba[:, 0]), NO_ANSWER, proba.argmax(axis=1))


class Predictor(Protocol):
    def predict(self, block: Matrix, first_row: int = 0) -> Prediction:
        """Answer for rows as they were read. `first_row` only serves to name a bad cell."""

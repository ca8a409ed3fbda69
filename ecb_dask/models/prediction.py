"""What every fitted model offers."""

from typing import NamedTuple, Protocol

from ecb_dask.kernels.arrays import Array, Matrix

NOVEL = 0.5  # a row with a higher novelty is called novel


class Prediction(NamedTuple):
    """Both are float32, and NaN on a row with no answer."""

    proba: Array
    novelty: Array


class Predictor(Protocol):
    def predict(self, block: Matrix, first_row: int = 0) -> Prediction:
        """Answer for rows as they were read. `first_row` only serves to name a bad cell."""

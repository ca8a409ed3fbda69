"""A fitted ECB model."""

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, row_keys, tiles
from ecb_dask.kernels.loss import softmax
from ecb_dask.models.assessment import Assessment, History
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.landmarks import Landmarks
from ecb_dask.models.novelty import Novelty
from ecb_dask.models.prediction import Prediction
from ecb_dask.models.scorers import Blend, RBFNetwork
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored
from ecb_dask.models.surroundings import Surroundings

SMALL_BATCH = 1000
FEW_KNOWN = 0.1  # of a block; it is quicker to score so few rows than to copy the others


@stored("ecb", initial="start", inverse_temperature="sharpness")
class ECBModel:
    """A fitted model. Its probabilities are softmax(inverse_temperature · (initial + ensemble) + offsets)."""

    space: Space
    landmarks: Landmarks
    initial: Blend
    ensemble: RBFNetwork | None  # all the learners, each times its ηβ
    inverse_temperature: float
    offsets: Array
    novelty: Novelty
    assessment: Assessment
    history: History
    surroundings: Surroundings | None = None  # of an image; `predict` is the part that does without them

    def scores(self, inputs: Inputs) -> Array:
        scores = self.initial.scores(inputs)
        return scores if self.ensemble is None else scores + self.ensemble.scores(inputs)

    def calibrated(self, scores: Array) -> Array:
        return self.inverse_temperature * scores + self.offsets

    def predict(
        self, block: Matrix, first_row: int = 0, known: tuple[Array, Array] | None = None
    ) -> Prediction:
        """Return the probabilities and the novelty of a block of raw rows.

        `known` has the sorted places of some rows, and their probabilities from the graph, which they keep.
        """
        proba = np.empty((block.shape[0], len(self.offsets)), np.float32)
        novelty = np.empty(block.shape[0], np.float32)
        for tile in tiles(block.shape[0], len(self.offsets), 2**19):
            features, answered = self.space.scaling.features(block[tile], first_row + tile.start)
            order = _by_content(features)
            inputs = Inputs(features[order], self.space, self.landmarks.points)
            proba[tile][order] = self._proba(inputs, np.arange(tile.start, tile.stop)[order], known)
            novelty[tile][order] = self.novelty.of(inputs)
            proba[tile][~answered] = novelty[tile][~answered] = np.nan
        return Prediction(proba, novelty)

    def _proba(self, inputs: Inputs, rows: Array, known: tuple[Array, Array] | None) -> Array:
        is_known = np.isin(rows, () if known is None else known[0])
        if is_known.mean() < FEW_KNOWN:
            proba = softmax(self.calibrated(self.scores(inputs)))
        else:
            proba = np.empty((len(rows), len(self.offsets)), np.float32)
            if not is_known.all():
                proba[~is_known] = softmax(self.calibrated(self.scores(inputs.subset(~is_known))))
        if known is not None:
            proba[is_known] = known[1][np.searchsorted(known[0], rows[is_known])]
        return proba


def _by_content(features: Matrix) -> Array | slice:
    """Return an order for a small dense block that depends only on the rows' values.

    BLAS rounds a row by its position, and scikit-learn expects a reordered batch to agree to the bit.
    """
    if sp.issparse(features) or len(features) > SMALL_BATCH:
        return slice(None)
    return row_keys(features).argsort()

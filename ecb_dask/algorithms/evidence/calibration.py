"""Make the finished ensemble as sure of itself as the held-out labels allow."""

import numpy as np
from scipy.optimize import brentq

from ecb_dask.algorithms.graph.pool import PoolBlock
from ecb_dask.algorithms.settings import Settings
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.loss import share_offsets, softmax
from ecb_dask.models.assessment import Assessment


def calibrate(
    block: PoolBlock, scores: Array, assessment: Assessment, settings: Settings
) -> tuple[float, Array]:
    """The sharpness at which mean confidence is the estimated accuracy; offsets that meet `class_prior`."""
    places = np.repeat(np.arange(-len(block.rows), 0), block.counts)  # the block's rows come last
    scores = scores[places[:: -(-len(places) // 10_000)]]

    def excess(log_sharpness: float) -> float:
        return float(softmax(np.float32(np.exp(log_sharpness)) * scores).max(axis=1).mean()) - accuracy

    n = len(assessment.held_out)
    accuracy = (n * (1 - assessment.estimated_error) + 0.5) / (n + 1)
    low, high = np.log(0.1), np.log(4)
    found = low if excess(low) >= 0 else high if excess(high) <= 0 else brentq(excess, low, high, xtol=0.01)
    # The thesis's structure estimates only the error of its first pseudo-labels.
    sharpness = float(np.exp(found)) if settings.structure == "auto" else 1.0
    if settings.class_prior is None:
        return sharpness, np.zeros(scores.shape[1], np.float32)
    return sharpness, share_offsets(np.float32(sharpness) * scores, settings.class_prior)

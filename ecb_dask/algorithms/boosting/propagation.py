"""The propagated targets: the views' probabilities, spread along the graph."""

import numpy as np

from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.kernels.arrays import Array, Matrix, stochastic_rows


def propagate(views: Array, walk: Matrix, places: Array, targets: Array, graph_weight: float) -> Array:
    """Eq. 5.2 applied many times over, with the labels' `targets` at their `places`.

    Means blur, so each is sharpened, with every class's share held.
    """
    ones, spread = np.ones(len(views), np.float32), views.copy()
    if len(targets) < 2 * views.shape[1]:  # too few labels to tell the shares
        return spread
    shares, own = ones @ views, np.float32(1 - graph_weight) * views + 1e-9
    walk, sharpening = np.float32(graph_weight) * walk, np.float32(TUNING.sharpening * graph_weight)
    for _ in range(round(TUNING.propagation_steps * graph_weight)):
        spread[places] = targets
        spread = walk @ spread
        spread += own
        spread *= np.exp(sharpening * np.log(spread))  # twice as quick as a power
        spread *= shares / (ones @ spread)
        spread = stochastic_rows(spread)
    return spread

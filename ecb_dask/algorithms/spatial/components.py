"""The combinations of bands that vary between places and not between neighbours.

They are the maximum autocorrelation factors of Switzer and Green, also known as minimum noise fractions.
"""

import numpy as np
import scipy.linalg

from ecb_dask.algorithms.settings import Settings, rows_within
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Rows, task, tree_reduce
from ecb_dask.kernels.arrays import Array, distinct_rows, squared_norms, stack_rows
from ecb_dask.kernels.cells import filled, observed_means
from ecb_dask.kernels.draws import sample_members
from ecb_dask.kernels.statistics import remoteness
from ecb_dask.models.surroundings import Components

PAIRED_PIXELS = 40_000  # enough for every axis of a hyperspectral image
PAIRS_PER_AXIS = 20  # with fewer, some combination would look smooth by chance


@stage("components", reads=("missing", "seed"))
def find_components(stages: Stages, rows: Rows, settings: Settings) -> Components | None:
    size = rows_within(rows, PAIRED_PIXELS) // 2
    pairs = tree_reduce(
        "components", stack_rows, rows.map("components", _pairs, rows.grid, size, settings.seed)
    )
    found = task("components", learn_components, pairs, settings.missing == "impute")
    return stages.executor.compute([found])[0]


def _pairs(block: Array, start: int, grid: tuple[int, int], size: int, seed: int) -> Array:
    """Return a block's sampled pixels with their right-hand neighbours, as pairs × 2 × bands."""
    height, width = grid
    rows = sample_members(seed, "pairs", height * width, size, start, start + len(block) - 1)[1]
    if width > 1:
        rows = rows[rows % width < width - 1]
    return block[rows[:, None] - start + np.arange(2)]


def learn_components(pairs: Array, imputed: bool) -> Components | None:
    """Learn the components from pairs of neighbours. Return None if no pair has data and differs."""
    usable = (np.isfinite(pairs).sum(axis=2) >= (1 if imputed else pairs.shape[2])).all(axis=1)
    if not usable.any():
        return None
    pairs = _without_fill_values(pairs[usable].astype(np.float64))
    known = np.isfinite(pairs)
    mean = pairs.sum(axis=(0, 1), where=known) / np.maximum(known.sum(axis=(0, 1)), 1)
    centred = np.where(known, pairs - mean, 0)
    steps = centred[:, 0] - centred[:, 1]
    if not steps.any():
        return None

    whitening = _whitening(centred.reshape(-1, len(mean)), len(pairs) // PAIRS_PER_AXIS)
    whitened = steps @ whitening
    noise, rotation = scipy.linalg.eigh(whitened.T @ whitened / (2 * len(pairs)))
    autocorrelation = np.maximum(1 - noise, 0.1)
    axes = (whitening @ rotation * autocorrelation**2)[:, : TUNING.image_components]

    # In a clean image the mean step is mostly the edges' own, and the median tells the noise.
    squared = squared_norms(steps[steps.any(axis=1)] @ axes)
    edge = TUNING.edge_contrast * min(squared.sum() / len(steps), 2 * np.median(squared))
    return Components(mean, np.ascontiguousarray(axes / np.sqrt(max(edge, 1e-10))), imputed)


def _without_fill_values(pairs: Array) -> Array:
    """Drop the pairs with undeclared no-data, which would take the first component and hide every edge."""
    pixels = pairs.reshape(-1, pairs.shape[2])
    pixels = filled(pixels, observed_means(pixels))
    distinct = distinct_rows(pixels)[0]
    far = remoteness(pixels, pixels[distinct])
    usual = (far <= TUNING.outlying * max(np.quantile(far[distinct], 0.9), 1)).reshape(-1, 2).all(axis=1)
    return pairs[usual] if usual.any() else pairs


def _whitening(centred: Array, most: int) -> Array:
    """Return the matrix that takes the bands to uncorrelated ones of variance 1, whatever their units."""
    spreads = np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf)
    standard = centred / spreads
    variances, axes = scipy.linalg.eigh(standard.T @ standard / len(standard))
    kept = np.flatnonzero(variances > 1e-7 * variances[-1])[-max(most, TUNING.image_components) :]
    return axes[:, kept] / np.sqrt(variances[kept]) / spreads[:, None]

"""Embed the rows: scale them, find their principal axes, and cover them with landmarks."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.embedding.sample import Sample, draw_sample
from ecb_dask.algorithms.embedding.units import learn_scaling, ramp
from ecb_dask.algorithms.settings import Settings, rows_within
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.blocks import Rows, slices, task
from ecb_dask.blocks.rows import BLOCK_BYTES
from ecb_dask.kernels.arrays import Array, Matrix, tiles
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.kinds import Span
from ecb_dask.kernels.kmeans import cell_means, spread_seeds
from ecb_dask.kernels.statistics import principal_axes
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored


@stored("embedding")
class Embedding:
    space: Space
    landmarks: Array
    tabular: float  # 1 for a table's few columns, and 0 for wide data
    coordinates: Array  # of some distinct rows
    features: Matrix  # of a uniform sample, in a random order
    rows: Array  # that sample's numbers in the data

    @property
    def reference(self) -> Matrix:
        """The features of as many rows as it takes to stand for all."""
        return self.features[: TUNING.reference_rows]

    @property
    def directional(self) -> float:
        """How far, from 0 to 1, the anchors keep only a row's direction.

        In many dimensions a row's length says more of its noise than of its class.
        """
        return max(self.space.angular, ramp(self.coordinates.shape[1], TUNING.axes / 3))

    def inputs(self, features: Matrix) -> Inputs:
        return Inputs(features, self.space, self.landmarks)

    def reference_inputs(self, smoothed: Array | None = None) -> Inputs:
        inputs = self.inputs(self.reference)
        inputs.smoothed = smoothed
        return inputs


def sample_size(rows: Rows) -> int:
    """Return how many rows the embedding is learnt from. More show rarer kinds, and narrow ones are cheap."""
    size = max(rows_within(rows, TUNING.sample_rows), rows_within(rows, 2 * TUNING.sample_rows, BLOCK_BYTES))
    return min(size, rows.n_rows)


@stage("sample", reads=("structure", "n_landmarks", "metric", "missing", "seed"))
def embed(stages: Stages, rows: Rows, settings: Settings) -> Embedding:
    size = sample_size(rows)
    sample = draw_sample(rows, size, settings.missing, settings.seed, stages.executor)
    first = task("principal-axes", _first_embedding, sample, settings, rows.feature_names, rows.kinds)
    projected = [task("principal-axes", _project, sample, first, part) for part in slices(size)]
    n_reference = rows_within(rows, TUNING.sample_rows, BLOCK_BYTES)

    points = task("landmarks", np.concatenate, projected)
    landmarks = task("landmarks", _seed_landmarks, points, sample, settings)
    for _ in range(TUNING.lloyd_steps):
        owners = task(
            "landmarks", np.concatenate, [task("landmarks", _owners, piece, landmarks) for piece in projected]
        )
        landmarks = task("landmarks", cell_means, points, owners, landmarks)
    completed = task("principal-axes", _with_features, first, sample, n_reference)
    embedding, centres = stages.executor.compute([completed, landmarks])
    return replace(embedding, landmarks=centres)


def _first_embedding(
    sample: Sample, settings: Settings, names: tuple[str, ...] | None, kinds: tuple[Span, ...] | None
) -> Embedding:
    """Learn the scaling and the principal axes, and return an `Embedding` with no landmarks or features."""
    raw = sample.drawn[sample.distinct[: 2 * TUNING.reference_rows]]
    scaling, wide = learn_scaling(raw, settings.metric, sample.missing, names, kinds, sample.coverage)
    features = scaling.features(raw)[0]
    mean = (features.T @ np.full(features.shape[0], 1 / features.shape[0], np.float32)).astype(np.float32)
    axes = principal_axes(features, mean, TUNING.axes, generator(settings.seed, "axes"))
    space = Space(scaling, mean, axes, angular=wide if settings.metric in ("auto", "cosine") else 0)
    coordinates = space.coordinates(features)
    if settings.structure == "lsc" and space.angular:
        space = replace(space, gains=_signal_shares(coordinates) ** space.angular)
    return Embedding(space, np.empty(0), 1 - wide, coordinates, None, np.empty(0))


def _signal_shares(coordinates: Array) -> Array:
    """Return each axis's gain in a Wiener filter that takes the median axis for noise.

    In wide data, that noise would drown the clusters.
    """
    variances = coordinates.var(axis=0)
    return np.maximum(1 - np.median(variances) / np.maximum(variances, 1e-30), 0.01)


def _project(sample: Sample, first: Embedding, places: slice) -> Array:
    """Return the points of a slice of the sample's distinct rows. The slice may lie beyond their end."""
    rows = sample.distinct[places]
    points = np.empty((len(rows), first.space.axes.shape[1]), np.float32)
    for tile in tiles(len(rows), sample.drawn.size // sample.drawn.shape[0]):
        points[tile] = first.space.points(sample.drawn[rows[tile]])
    return points


def _seed_landmarks(points: Array, sample: Sample, settings: Settings) -> Array:
    most = min(settings.landmarks, max(len(sample.uniform) // 2, 2))
    return spread_seeds(points, most, generator(settings.seed, "landmarks"))


def _owners(points: Array, landmarks: Array) -> Array:
    return nearest(points, landmarks, 1)[0]


def _with_features(first: Embedding, sample: Sample, n_reference: int) -> Embedding:
    kept = sample.uniform[:n_reference]
    features = first.space.scaling.features(sample.drawn[kept])[0]
    return replace(first, features=features, rows=sample.rows[kept])

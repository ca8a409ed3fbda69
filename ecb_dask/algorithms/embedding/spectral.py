"""Landmark spectral clustering (Chen and Cai 2011), by blocks."""

from dataclasses import replace
from functools import reduce
from operator import add, itemgetter
from typing import Any

import numpy as np
import scipy.linalg

from ecb_dask.algorithms.embedding.scaling import Sample, draw_sample, learn_space, signal_shares
from ecb_dask.algorithms.graph.pool import Membership, pool_block, slices
from ecb_dask.algorithms.settings import SAMPLE_ROWS, rows_within
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Lazy, Rows, task, tree_reduce
from ecb_dask.blocks.shuffle import shuffle
from ecb_dask.kernels.arrays import Array, Matrix, canonical, tiles, unit_rows
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.kmeans import cell_means, kmeans, spread_seeds
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.landmarks import Clusters, Partition, landmark_weights
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored

AXES_ROWS = 8000
LLOYD_STEPS = 4
REFERENCE_ROWS = 2000
CLUSTERED_ROWS = 5000
LEAST_VARIANCE = 0.02  # of the unit-length embedding, so that memberships stay a little soft


@stored("survey")
class Embedding:
    """What a sample of the rows tells."""

    space: Space
    landmarks: Array
    coordinates: Array  # of part of the sample
    features: Matrix  # of a smaller part, which stands for the unlabelled rows

    def inputs(self, features: Matrix) -> Inputs:
        return Inputs(features, self.space, self.landmarks)


def survey(rows: Rows, n_landmarks: int, metric: str, missing: str, seed: int, denoise: bool = False) -> Lazy:
    """`denoise` is for when the clusters are all that is learnt."""
    size = min(rows_within(rows, max(SAMPLE_ROWS, 4 * n_landmarks)), rows.n_rows)
    sample, parts = draw_sample(rows, size, missing, seed), slices(size)
    first = task("sample", Sample.part, sample, slice(AXES_ROWS))
    space = task("principal-axes", learn_space, first, metric, missing, seed, rows.feature_names)
    projected = [task("principal-axes", _project, sample, space, part) for part in parts]
    coordinates = task("principal-axes", np.concatenate, projected)
    if denoise:
        space = task("principal-axes", _denoised, space, coordinates)

    points = task("landmarks", Space.place, space, coordinates)
    landmarks = task("landmarks", _seed_landmarks, points, n_landmarks, seed)
    for _ in range(LLOYD_STEPS):
        owners = [task("landmarks", _owners, points, landmarks, part) for part in parts]
        landmarks = task(
            "landmarks", cell_means, points, task("landmarks", np.concatenate, owners), landmarks
        )
    return task("landmarks", _survey, sample, space, landmarks, coordinates)


def _project(sample: Sample, space: Space, places: slice) -> Array:
    """Without its repeats, the sample may end before `places` begin."""
    sample = sample._replace(order=sample.order[places])
    coordinates = np.empty((len(sample.order), space.axes.shape[1]), np.float32)
    for tile in tiles(len(coordinates), sample.drawn.size // sample.drawn.shape[0]):
        coordinates[tile] = space.coordinates(space.scaling.features(sample.part(tile))[0])
    return coordinates


def _denoised(space: Space, coordinates: Array) -> Space:
    return replace(space, gains=signal_shares(coordinates)) if space.angular else space


def _seed_landmarks(points: Array, most: int, seed: int) -> Array:
    return spread_seeds(points, min(most, max(len(points) // 2, 2)), generator(seed, "landmarks"))


def _owners(points: Array, landmarks: Array, part: slice) -> Array:
    return nearest(points[part], landmarks, 1)[0]


def _survey(sample: Sample, space: Space, landmarks: Array, coordinates: Array) -> Embedding:
    n_reference = min(REFERENCE_ROWS, max(REFERENCE_ROWS * 1024 // len(space.mean), 500))
    features = space.scaling.features(sample.part(slice(n_reference)))[0]
    return Embedding(space, landmarks, coordinates[:CLUSTERED_ROWS].copy(), features)


def landmark_gram(
    rows: Rows, found: Embedding, pool: Membership | None = None
) -> tuple[Lazy, list[Lazy], list[Lazy]]:
    """ZᵀZ over all rows; the blocks of the pool, which the same pass collects; and the pass's tasks."""
    parts = rows.map("landmarks", _weigh_block, found.space, found.landmarks, pool)
    if pool is None:
        return tree_reduce("landmark-gram", _total, parts), [], parts
    gram = tree_reduce(
        "landmark-gram", _total, [task("landmark-gram", itemgetter(0), part) for part in parts]
    )
    dealt = [task("pool", itemgetter(1), part) for part in parts]
    return gram, [task("pool", pool_block, block) for block in shuffle("pool", dealt, pool.n_blocks)], parts


def _weigh_block(block: Matrix, start: int, space: Space, landmarks: Array, pool: Membership | None) -> Any:
    features, answered = space.scaling.features(block, start)
    inputs = Inputs(features, space, landmarks)
    Z = inputs.weights if answered.all() else inputs.weights[answered]
    gram = canonical(Z.T @ Z).astype(np.float64)
    if pool is None:
        return gram
    chosen, homes = pool.within(start, start + len(answered))
    chosen, homes = chosen[answered[chosen]], homes[answered[chosen]]
    return gram, (homes, start + chosen, inputs.points[chosen], inputs.weights[chosen])


def _total(parts: list[Matrix]) -> Matrix:
    return reduce(add, parts)


def spectral_projection(gram: Matrix, n_vectors: int) -> Array:
    """What takes Z to the top left singular vectors of Z·D^(−1/2), where D holds Z's column sums."""
    mass = gram.sum(axis=1)  # Z's rows sum to 1
    scale = np.where(mass > 0, mass, np.inf) ** -0.5
    top = (max(len(mass) - n_vectors, 0), len(mass) - 1)
    values, vectors = scipy.linalg.eigh(scale[:, None] * gram.toarray() * scale, subset_by_index=top)
    return (scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-6)) * np.sqrt(mass.sum())).astype(
        np.float32
    )


def find_clusters(found: Embedding, gram: Matrix, n_clusters: int, seed: int) -> Clusters:
    """k-means on the sample's spectral embedding."""
    projection = spectral_projection(gram, n_clusters)
    Z = landmark_weights(found.space.place(found.coordinates), found.landmarks)[0]
    embedding = unit_rows(Z @ projection)
    centres = kmeans(embedding, n_clusters, generator(seed, "clusters"), iterations=30, restarts=4)
    variance = float(nearest(embedding, centres, 1)[1].mean())
    return Clusters(projection, centres, max(variance, LEAST_VARIANCE))


def cluster_rows(
    rows: Rows, n_clusters: int, n_landmarks: int, metric: str, missing: str, seed: int, stages: Stages
) -> Partition:
    compute = stages.executor.compute
    with stages.stage("sample"):
        [found] = compute([survey(rows, n_landmarks, metric, missing, seed, denoise=True)])
    with stages.stage("clusters"):
        gram, _, watch = landmark_gram(rows, found)
        [clusters] = compute([task("clusters", find_clusters, found, gram, n_clusters, seed)], watch)
    return Partition(found.space, found.landmarks, clusters)


def assign_clusters(block: Matrix, start: int, partition: Partition) -> Array:
    features, answered = partition.space.scaling.features(block, start)
    Z = Inputs(features, partition.space, partition.landmarks).weights
    return np.where(answered, partition.clusters.memberships(Z).argmax(axis=1), -1)

"""Landmark spectral clustering (Chen and Cai 2011), by blocks."""

from functools import partial, reduce
from operator import add

import numpy as np
import scipy.linalg

from ecb_dask.algorithms.embedding.landmarks import Embedding, embed
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Rows, task, tree_reduce
from ecb_dask.kernels.arrays import Array, Matrix, canonical, unit_rows
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.kmeans import kmeans
from ecb_dask.models.inputs import Inputs
from ecb_dask.models.landmarks import Clusters, Partition, landmark_weights
from ecb_dask.models.space import Space

LEAST_VARIANCE = 0.02  # of the unit-length spectral coordinates, so that memberships stay a little soft


def gram_of(Z: Matrix) -> Matrix:
    """Return ZᵀZ, where Z holds some rows' weights on their nearest landmarks."""
    return canonical(Z.T @ Z).astype(np.float64)


def gram_part(block: Matrix, start: int, space: Space, landmarks: Array) -> Matrix:
    features, answered = space.scaling.features(block, start)
    return gram_of(Inputs(features, space, landmarks).weights[answered])


def spectral_projection(gram: Matrix, n_vectors: int) -> Array:
    """Return the matrix that takes Z to the top left singular vectors of Z·D^(−1/2).

    D holds Z's column sums.
    """
    mass = gram.sum(axis=1)  # Z's rows sum to 1
    scale = np.where(mass > 0, mass, np.inf) ** -0.5
    top = (max(len(mass) - n_vectors, 0), len(mass) - 1)
    values, vectors = scipy.linalg.eigh(scale[:, None] * gram.toarray() * scale, subset_by_index=top)
    projection = scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-6)) * np.sqrt(mass.sum())
    return projection.astype(np.float32)


def find_clusters(embedding: Embedding, gram: Matrix, n_clusters: int, seed: int) -> Clusters:
    """Cluster a sample's spectral coordinates by k-means."""
    projection = spectral_projection(gram, n_clusters)
    Z = landmark_weights(embedding.space.place(embedding.coordinates), embedding.landmarks)[0]
    spectral = unit_rows(Z @ projection)
    centres = kmeans(spectral, n_clusters, generator(seed, "clusters"))
    variance = float(nearest(spectral, centres, 1)[1].mean())
    return Clusters(projection, centres, max(variance, LEAST_VARIANCE))


def cluster_rows(stages: Stages, rows: Rows, n_clusters: int, settings: Settings) -> Partition:
    embedding = embed(stages, rows, settings)
    with stages.stage("clusters"):
        parts = rows.map("landmarks", gram_part, embedding.space, embedding.landmarks)
        gram = tree_reduce("landmark-gram", partial(reduce, add), parts)
        found = task("clusters", find_clusters, embedding, gram, n_clusters, settings.seed)
        [clusters] = stages.executor.compute([found], watch=parts)
    return Partition(embedding.space, embedding.landmarks, clusters)


def assign_clusters(block: Matrix, start: int, partition: Partition) -> Array:
    features, answered = partition.space.scaling.features(block, start)
    Z = Inputs(features, partition.space, partition.landmarks).weights
    return np.where(answered, partition.clusters.memberships(Z).argmax(axis=1), -1)

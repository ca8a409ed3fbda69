"""What is known of the data before any label."""

from typing import NamedTuple

from ecb_dask.algorithms.embedding.anchors import learn_anchors
from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.embedding.spectral import find_clusters
from ecb_dask.algorithms.graph.links import PoolGraph
from ecb_dask.algorithms.graph.pool import Pool
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.views import View, graph_views, mixture_views, supervised_views
from ecb_dask.blocks import task
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.anchors import Anchors
from ecb_dask.models.landmarks import Clusters
from ecb_dask.models.stored import stored


@stored("clustering")
class Clustering:
    """All that depends on the number of classes, so that a new class keeps the rest."""

    spectral: Clusters
    anchors: Anchors
    smoothed_reference: Array  # the reference rows among the anchors, which every refit reads
    mixtures: tuple[View, ...]


class Structure(NamedTuple):
    embedding: Embedding
    pool: Pool
    clustering: Clustering
    graph: PoolGraph
    views: tuple[View, ...]


@stage("clusters", reads=("structure", "n_clusters", "n_neighbors", "seed"))
def cluster(
    stages: Stages, embedding: Embedding, pool: Pool, n_classes: int, settings: Settings
) -> Clustering:
    n_clusters = settings.n_clusters or 2 * n_classes
    spectral = task("clusters", find_clusters, embedding, pool.gram, n_clusters, settings.seed)
    mixtures = mixture_views(embedding, n_classes, settings.seed) if settings.structure == "auto" else []
    finer = task("clusters", learn_anchors, embedding, n_classes, settings.neighbours, settings.seed)
    smoothed = task("clusters", _smooth_reference, finer, embedding)
    clusters, anchors, reference, *views = stages.executor.compute([spectral, finer, smoothed, *mixtures])
    return Clustering(clusters, anchors, reference, tuple(views))


def _smooth_reference(anchors: Anchors, embedding: Embedding) -> Array:
    return anchors.smooth(embedding.inputs(embedding.reference))


@stage("views", reads=("structure", "n_neighbors"))
def learn_views(
    stages: Stages, embedding: Embedding, pool: Pool, graph: PoolGraph, settings: Settings
) -> tuple[View, ...]:
    """The thesis's structure has only the supervised views, as a yardstick."""
    views = supervised_views(embedding) + (
        graph_views(embedding, pool, graph, settings.neighbours) if settings.structure == "auto" else []
    )
    return tuple(filter(None, stages.executor.compute(views)))

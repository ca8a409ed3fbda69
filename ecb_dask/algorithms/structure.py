"""The steps that need no labels, so that new labels reuse them."""

from typing import NamedTuple

from ecb_dask.algorithms.embedding.anchors import learn_anchors
from ecb_dask.algorithms.embedding.landmarks import Embedding, embed
from ecb_dask.algorithms.graph.linking import LinkedPool, link_sample
from ecb_dask.algorithms.graph.pool import Membership, Pool, collect_pool
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.views import View, graph_views, mixture_views, supervised_views
from ecb_dask.blocks import Rows, task
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.anchors import Anchors
from ecb_dask.models.stored import stored


@stored("clustering")
class Clustering:
    """All that depends on the number of classes, so that a new class keeps the rest."""

    anchors: Anchors
    smoothed_reference: Array  # the reference rows among the anchors, which every refit reads
    mixtures: tuple[View, ...]


class Structure(NamedTuple):
    embedding: Embedding
    pool: Pool
    clustering: Clustering
    graph: LinkedPool
    views: tuple[View, ...]


def learn_structure(stages: Stages, rows: Rows, n_classes: int, settings: Settings) -> Structure:
    sample = Membership(rows.n_rows, settings.sampled_rows(rows.n_rows, n_classes), settings.seed)
    if sample.fits_a_task(rows):  # The first pass then reads it too.
        rows = rows.keeping("pool", sample.rows, stages.executor)
    embedding = embed(stages, rows, settings)
    pool = collect_pool(stages, rows, embedding, sample, settings)
    clustering = cluster(stages, embedding, n_classes, settings)
    graph = link_sample(stages, embedding, pool, settings)
    return Structure(
        embedding, pool, clustering, graph, learn_views(stages, embedding, pool, graph, settings)
    )


@stage("clusters", reads=("structure", "n_clusters", "n_neighbors", "seed"))
def cluster(stages: Stages, embedding: Embedding, n_classes: int, settings: Settings) -> Clustering:
    n_clusters = settings.n_clusters or 2 * n_classes
    mixtures = mixture_views(embedding, n_clusters, settings.seed) if settings.structure == "auto" else []
    finer = task("clusters", learn_anchors, embedding, n_classes, settings.neighbours, settings.seed)
    smoothed = task("clusters", _smooth_reference, finer, embedding)
    anchors, reference, *views = stages.executor.compute([finer, smoothed, *mixtures])
    return Clustering(anchors, reference, tuple(views))


def _smooth_reference(anchors: Anchors, embedding: Embedding) -> Array:
    return anchors.smooth(embedding.inputs(embedding.reference))


@stage("views", reads=("structure", "n_neighbors"))
def learn_views(
    stages: Stages, embedding: Embedding, pool: Pool, graph: LinkedPool, settings: Settings
) -> tuple[View, ...]:
    """Let each view learn what it can without labels.

    The thesis's structure has only the supervised views, as a yardstick.
    """
    views = supervised_views(embedding)
    if settings.structure == "auto":
        views += graph_views(embedding, pool, graph.blocks[0], settings.neighbours)
    return tuple(stages.executor.compute(views))

"""The steps that need no labels, so that new labels reuse them."""

from typing import NamedTuple

from ecb_dask.algorithms.embedding.anchors import learn_anchors
from ecb_dask.algorithms.embedding.landmarks import Embedding, embed
from ecb_dask.algorithms.graph.linking import LinkedPool, link_sample
from ecb_dask.algorithms.graph.pool import Membership, Pool, collect_pool
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.algorithms.views import View, graph_views, mixture_views, supervised_views
from ecb_dask.blocks import Lazy, Rows, share, task
from ecb_dask.kernels.arrays import Array
from ecb_dask.models.anchors import Anchors
from ecb_dask.models.stored import stored
from ecb_dask.models.usual import UsualRows


@stored("views")
class Views:
    """What is learnt of the rows, without labels, for the views and for novelty. Every refit reads it."""

    anchors: Anchors
    smoothed_reference: Array  # the reference rows among the anchors
    usual: UsualRows | None
    views: tuple[View, ...]


class Structure(NamedTuple):
    embedding: Embedding
    pool: Pool
    graph: LinkedPool
    learnt: Views

    @property
    def sample(self) -> tuple[Lazy, ...]:
        """The sampled pool's `PoolBlock` and its `Neighbourhood`, which stay on a worker."""
        return *self.pool.blocks, *self.graph.blocks


def learn_structure(stages: Stages, rows: Rows, n_classes: int, settings: Settings) -> Structure:
    sample = Membership(rows.n_rows, settings.sampled_rows(rows.n_rows, n_classes), settings.seed)
    if sample.fits_a_task(rows):  # The first pass then reads it too.
        rows = rows.keeping("pool", sample.rows, stages.executor)
    embedding = embed(stages, rows, settings)
    pool = collect_pool(stages, rows, embedding, sample, settings)
    graph = link_sample(stages, embedding, pool, settings)
    return Structure(embedding, pool, graph, learn_views(stages, embedding, pool, graph, n_classes, settings))


@stage("views", reads=("structure", "n_clusters", "n_neighbors", "seed"))
def learn_views(
    stages: Stages, embedding: Embedding, pool: Pool, graph: LinkedPool, n_classes: int, settings: Settings
) -> Views:
    """Let each view learn what it can. The thesis has only the supervised ones, as a yardstick."""
    views, shared = supervised_views(embedding), share(embedding)
    if settings.structure == "auto":
        views += graph_views(embedding, pool, graph.blocks[0], settings.neighbours)
        views += mixture_views(embedding, settings.n_clusters or 2 * n_classes, settings.seed)
    anchors = task("clusters", learn_anchors, shared, n_classes, settings.neighbours, settings.seed)
    reference = task("views", Embedding.reference_inputs, shared)
    of_reference = (
        task("views", Anchors.smooth, anchors, reference),
        task("views", UsualRows.learn, reference),
    )
    anchors, smoothed, usual, *learnt = stages.executor.compute([anchors, *of_reference, *views])
    return Views(anchors, smoothed, usual, tuple(learnt))

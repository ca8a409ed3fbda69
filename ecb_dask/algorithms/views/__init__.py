"""Views: assumptions about the data, for the labels to weigh. Here each learns what it can without them."""

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.graph.pool import Pool
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.diffusion import ClusterView, LandmarkPathView, ManifoldView, PathView
from ecb_dask.algorithms.views.forest import ForestView
from ecb_dask.algorithms.views.kernel import KernelView
from ecb_dask.algorithms.views.linear import LinearView
from ecb_dask.algorithms.views.local import local_views
from ecb_dask.algorithms.views.mixture import MixtureView
from ecb_dask.algorithms.views.ranks import RankView
from ecb_dask.algorithms.views.smoothed import GaussianView, SelfTrainingView, SmoothedView
from ecb_dask.algorithms.views.view import Candidates, View
from ecb_dask.blocks import Lazy, share, slices, task

__all__ = ["Candidates", "View", "graph_views", "local_views", "mixture_views", "supervised_views"]


def supervised_views(embedding: Embedding) -> list[Lazy]:
    views = [share(view, "views") for view in (LinearView(), KernelView(), ForestView())]
    if embedding.tabular > 0:
        views.append(task("views", RankView.learn, embedding.reference))
    return views


def mixture_views(embedding: Embedding, n_clusters: int, seed: int) -> list[Lazy]:
    coordinates, counts = share(embedding.coordinates), (max(n_clusters // 2, 1), n_clusters, 2 * n_clusters)
    return [task("clusters", MixtureView.learn, coordinates, count, seed) for count in counts]


def graph_views(embedding: Embedding, pool: Pool, near: Lazy, n_neighbours: int) -> list[Lazy]:
    def along_edges(kind: type[ManifoldView]) -> Lazy:
        sums = [task("views", kind.sums, pool.blocks[0], near, rows) for rows in slices(pool.n_nodes)]
        return task("views", kind.from_sums, sums)

    return [
        *(share(view, "views") for view in (SmoothedView(), SelfTrainingView(), GaussianView())),
        task("views", ClusterView.learn, pool.gram),
        along_edges(ManifoldView),
        along_edges(PathView)
        if pool.n_nodes <= TUNING.exact_rows
        else task("views", LandmarkPathView.between, embedding.landmarks, pool.blocks[0], n_neighbours),
    ]

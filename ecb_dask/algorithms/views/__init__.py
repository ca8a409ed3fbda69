"""Views: assumptions about the data, for the labels to weigh. Here each learns what it can without them."""

from ecb_dask.algorithms.embedding.landmarks import Embedding
from ecb_dask.algorithms.graph.links import PoolGraph
from ecb_dask.algorithms.graph.pool import Pool
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.views.diffusion import ClusterView, LandmarkPathView, ManifoldView, PathView
from ecb_dask.algorithms.views.forest import ForestView
from ecb_dask.algorithms.views.kernel import KernelView
from ecb_dask.algorithms.views.linear import LinearView
from ecb_dask.algorithms.views.mixture import MixtureView
from ecb_dask.algorithms.views.ranks import RankView
from ecb_dask.algorithms.views.smoothed import SelfTrainingView, SmoothedView
from ecb_dask.algorithms.views.view import Candidates, View
from ecb_dask.blocks import Lazy, share, slices, task

__all__ = ["Candidates", "View", "graph_views", "mixture_views", "supervised_views"]


def supervised_views(embedding: Embedding) -> list[Lazy]:
    views = [share(view, "views") for view in (LinearView(), KernelView(), ForestView())]
    if embedding.tabular > 0:
        views.append(task("views", RankView.learn, embedding.reference))
    return views


def mixture_views(embedding: Embedding, n_classes: int, seed: int) -> list[Lazy]:
    coordinates = share(embedding.coordinates)
    return [task("clusters", MixtureView.learn, coordinates, 2**i * n_classes, seed) for i in range(3)]


def graph_views(embedding: Embedding, pool: Pool, graph: PoolGraph, n_neighbours: int) -> list[Lazy]:
    views = [share(view, "views") for view in (SmoothedView(), SelfTrainingView())]
    views.append(task("views", ClusterView.learn, pool.gram))
    for kind in (ManifoldView, PathView):
        sums = [
            task("views", kind.sums, pool.blocks[0], graph.blocks[0], rows) for rows in slices(pool.sizes[0])
        ]
        views.append(task("views", kind.from_sums, sums))
    if pool.sizes[0] > TUNING.exact_rows:
        views.append(
            task("views", LandmarkPathView.between, embedding.landmarks, pool.blocks[0], n_neighbours)
        )
    return views

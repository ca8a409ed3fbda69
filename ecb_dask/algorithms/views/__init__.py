"""Views: assumptions about the data, for the labels to weigh."""

from ecb_dask.algorithms.embedding.spectral import Embedding
from ecb_dask.algorithms.graph.pool import slices
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.views.base import Candidates, LabelledSet, View, is_table
from ecb_dask.algorithms.views.diffusion import DAMPING, LEAST_DAMPING, ClusterView, ManifoldView, PathView
from ecb_dask.algorithms.views.forest import ForestView
from ecb_dask.algorithms.views.kernel import KernelView
from ecb_dask.algorithms.views.linear import LinearView
from ecb_dask.algorithms.views.mixture import SIZES, MixtureView
from ecb_dask.algorithms.views.ranks import RankView
from ecb_dask.blocks import Lazy, share, task
from ecb_dask.kernels.arrays import Matrix

__all__ = ["Candidates", "LabelledSet", "View", "learn_mixtures", "learn_views"]


def learn_mixtures(survey: Embedding, n_classes: int, settings: Settings) -> list[Lazy]:
    """The only views that depend on the number of classes."""
    coordinates, sizes = share(survey.coordinates), SIZES if settings.structure == "auto" else ()
    return [task("clusters", MixtureView.learn, coordinates, n * n_classes, settings.seed) for n in sizes]


def learn_views(
    survey: Embedding, gram: Matrix, block: Lazy, neighbourhood: Lazy, n_rows: int, settings: Settings
) -> list[Lazy]:
    """Without labels. The thesis's structure uses only the supervised ones, as a yardstick."""
    views = [share(view, "views") for view in (LinearView(), KernelView(), ForestView())]
    if is_table(survey.features.shape[1]):
        views.append(task("views", RankView.learn, survey.features))
    if settings.structure == "auto":
        views += [task("views", ClusterView.learn, gram, damping) for damping in (DAMPING, LEAST_DAMPING)]
        for kind in (ManifoldView, PathView):
            sums = [task("views", kind.sums, block, neighbourhood, rows) for rows in slices(n_rows)]
            views.append(task("views", kind.from_sums, sums))
    return views

"""Views: assumptions about the data, for the labels to weigh."""

from ecb_dask.algorithms.lsc import Survey
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.views.base import Candidates, Lesson, View
from ecb_dask.algorithms.views.diffusion import ClusterView, ManifoldView, PathView
from ecb_dask.algorithms.views.forest import ForestView
from ecb_dask.algorithms.views.kernel import KernelView
from ecb_dask.algorithms.views.linear import LinearView
from ecb_dask.algorithms.views.mixture import MixtureView
from ecb_dask.blocks import Lazy, share, task
from ecb_dask.kernels.arrays import Matrix

__all__ = ["Candidates", "Lesson", "View", "learn_views"]


def learn_views(
    survey: Survey, gram: Matrix, block: Lazy, neighbourhood: Lazy, n_classes: int, settings: Settings
) -> list[Lazy]:
    """Without labels. The thesis's structure uses only the supervised ones, as a yardstick."""
    views = [share(view, "views") for view in (LinearView(), KernelView(0.25), KernelView(1.0), ForestView())]
    if settings.structure == "auto":
        coordinates = share(survey.coordinates)
        views += [
            task("views", MixtureView.learn, coordinates, times * n_classes, settings.seed)
            for times in (1, 2, 4)
        ]
        views += [task("views", ClusterView.learn, gram)]
        views += [task("views", kind.learn, block, neighbourhood) for kind in (ManifoldView, PathView)]
    return views

"""What a fit knows about itself."""

from ecb_dask.kernels.arrays import Array
from ecb_dask.models.labels import Labels
from ecb_dask.models.stored import stored


@stored("assessment", graph_weight="trust")
class Assessment:
    estimated_error: float
    error_interval: tuple[float, float]  # 90%
    supervised_error: float  # the same estimate, from the labelled rows alone
    view_weights: dict[str, float]
    judged: Labels  # the labels that were held out in turn
    held_out: Array  # their class probabilities while each was held out
    graph_weight: float  # how far the rounds followed the neighbours, from 0 to 1
    unlike_share: float = 0.0  # the least share of rows that are unlike the labelled ones
    precision: Array | None = None  # estimated, of each class; NaN for one that is given almost no row
    starved: tuple[int, ...] = ()  # classes that are given almost no row, where their labels suggest many


@stored("history")
class History:
    """How the rounds of boosting went. Each array has one entry for each learner."""

    losses: Array  # the loss on rows that it was not trained on, after it joined
    changed: Array  # the share of those rows whose class it changed
    stop_reason: str
    n_linked: int | None = None  # the rows of the pool, which its graph links
    pool_limit: str | None = None  # why they are no more

"""Efficient Cluster-based Boosting: the steps of a fit, in order."""

from ecb_dask.algorithms.boosting.ensemble import train_ensemble
from ecb_dask.algorithms.evidence.calibration import calibrate
from ecb_dask.algorithms.evidence.initial import weigh_views
from ecb_dask.algorithms.graph.answers import propagate_labels
from ecb_dask.algorithms.graph.large_pool import extend_pool
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.structure import learn_structure
from ecb_dask.algorithms.thesis import fit_thesis
from ecb_dask.blocks import Rows
from ecb_dask.inference.answers import Fitted
from ecb_dask.models.labels import Labels


def fit_ecb(stages: Stages, rows: Rows, labels: Labels, settings: Settings) -> Fitted:
    """Return the graph's answers for the rows that it links, and a model for all others."""
    structure = learn_structure(stages, rows, labels.n_classes, settings)  # embed and link
    if settings.structure == "lsc":
        return fit_thesis(stages, rows, labels, structure, settings)
    initial = weigh_views(stages, rows, labels, structure, settings)
    pool = extend_pool(stages, rows, structure, initial, settings)
    propagated = propagate_labels(stages, labels, initial, pool, settings)
    ensemble = train_ensemble(stages, initial, pool, propagated, settings)
    return calibrate(initial, pool, propagated, ensemble, settings)

"""Efficient Cluster-based Boosting (Soares 2014, Algorithm 4): the steps of a fit, in order."""

from ecb_dask.algorithms.boosting.ensemble import train_ensemble
from ecb_dask.algorithms.embedding.landmarks import embed
from ecb_dask.algorithms.evidence.calibration import calibrate
from ecb_dask.algorithms.evidence.initial import fit_initial_model
from ecb_dask.algorithms.graph.large_pool import extend_pool, kept_answers
from ecb_dask.algorithms.graph.links import link_pool
from ecb_dask.algorithms.graph.pool import collect_pool
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages
from ecb_dask.algorithms.structure import Structure, cluster, learn_views
from ecb_dask.blocks import Rows
from ecb_dask.inference.answers import Fitted
from ecb_dask.models.labels import Labels


def fit_ecb(stages: Stages, rows: Rows, labels: Labels, settings: Settings) -> Fitted:
    structure = learn_structure(stages, rows, labels.n_classes, settings)
    initial = fit_initial_model(stages, rows, labels, structure, settings)  # lines 1 to 4
    pool = extend_pool(stages, rows, structure, initial, settings)
    ensemble = train_ensemble(stages, rows, structure, initial, pool, settings)  # lines 5 to 15
    model = calibrate(structure, initial, ensemble, settings)
    return Fitted(model, kept_answers(stages, structure.embedding, pool, model, settings))


def learn_structure(stages: Stages, rows: Rows, n_classes: int, settings: Settings) -> Structure:
    """The steps that need no labels, so that new labels reuse them."""
    embedding = embed(stages, rows, settings)
    pool = collect_pool(stages, rows, embedding, settings.sampled_rows(rows.n_rows, n_classes), settings)
    clustering = cluster(stages, embedding, pool, n_classes, settings)
    graph = link_pool(stages, embedding, pool, settings)
    views = learn_views(stages, embedding, pool, graph, settings)
    return Structure(embedding, pool, clustering, graph, views)

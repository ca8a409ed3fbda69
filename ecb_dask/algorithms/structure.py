"""The stages that need no labels. Each is kept under a key of what it depends on, for new labels to reuse."""

from dataclasses import dataclass

from ecb_dask.algorithms.embedding import spectral
from ecb_dask.algorithms.graph.pool import Membership, Neighbourhood, PoolBlock, link
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.stages import Stages, checkpoint_key
from ecb_dask.algorithms.views import View, learn_mixtures, learn_views
from ecb_dask.blocks import Lazy, Rows, task
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Matrix
from ecb_dask.models.landmarks import Clusters, Landmarks


@dataclass(frozen=True)
class Structure:
    key: str
    survey: spectral.Embedding
    landmarks: Landmarks
    clusters: Clusters
    membership: Membership
    pool: list[Lazy]  # of PoolBlock
    neighbourhoods: list[Lazy]  # of Neighbourhood, one for each block of the pool
    views: tuple[View, ...]


def learn_structure(rows: Rows, settings: Settings, stages: Stages, n_classes: int = 5) -> Structure:
    """Only the clusters depend on `n_classes`. They are found even if these labels will not use them."""
    s, compute = settings, stages.executor.compute
    data = rows.fingerprint, rows.n_rows, rows.n_features, rows.feature_names

    options = s.landmarks, s.metric, s.missing, s.seed, s.structure == "lsc"
    key = checkpoint_key("sample", data, options)
    survey = stages.run("sample", key, lambda: compute([spectral.survey(rows, *options)])[0])

    membership = Membership(rows.n_rows, s.pool_rows(rows.n_rows), s.pool_blocks(rows.n_rows), s.seed)
    key = checkpoint_key("landmarks", key, tuple(membership))
    gram, sizes, pool = _weigh_rows(rows, survey, membership, key, stages)

    n_clusters = s.n_clusters or 2 * n_classes
    clusters_key = checkpoint_key("clusters", key, n_clusters, n_classes)
    found = task("clusters", spectral.find_clusters, survey, gram, n_clusters, s.seed)
    clusters, *mixtures = stages.run(
        "clusters", clusters_key, lambda: compute([found, *learn_mixtures(survey, n_classes, s)])
    )

    key = checkpoint_key("neighbours", key, s.neighbours, s.neighbor_search, s.structure)
    neighbourhoods = _link_pool(pool, sizes, survey.landmarks.shape[1], s, key, stages)

    key = checkpoint_key("views", key)
    views = stages.run(
        "views", key, lambda: compute(learn_views(survey, gram, pool[0], neighbourhoods[0], sizes[0], s))
    )
    landmarks = Landmarks(survey.landmarks, gram.sum(axis=1))
    return Structure(
        clusters_key + key,
        survey,
        landmarks,
        clusters,
        membership,
        pool,
        neighbourhoods,
        (*filter(None, views), *mixtures),
    )


def _weigh_rows(
    rows: Rows, survey: spectral.Embedding, membership: Membership, key: str, stages: Stages
) -> tuple[Matrix, tuple[int, ...], list[Lazy]]:
    with stages.stage("landmarks") as record:
        kept = stages.recall(key)
        pool = stages.kept_blocks(key, PoolBlock, membership.n_blocks) if kept else None
        record.reused = pool is not None
        if pool is None:
            gram, blocks, watch = spectral.landmark_gram(rows, survey, membership)
            pool, kept = stages.keep_blocks(
                key, PoolBlock, blocks, [gram, *(task("pool", _size, b) for b in blocks)], watch
            )
            stages.keep(key, kept)
    if min(kept[1:]) < 2:
        raise InputError(
            'too few rows of the pool have all their cells: raise pool_size, or set missing="impute"'
        )
    return kept[0], tuple(kept[1:]), pool


def _size(block: PoolBlock) -> int:
    return len(block.rows)


def _link_pool(
    pool: list[Lazy], sizes: tuple[int, ...], width: int, s: Settings, key: str, stages: Stages
) -> list[Lazy]:
    with stages.stage("neighbours") as record:
        linked = stages.kept_blocks(key, Neighbourhood, len(pool))
        record.reused = linked is not None
        if linked is None:
            options = s.neighbours, s.neighbor_search, s.structure == "auto", s.seed, stages.executor
            graphs = [link(block, (size, width), *options) for block, size in zip(pool, sizes, strict=True)]
            linked = stages.keep_blocks(key, Neighbourhood, graphs, watch=graphs)[0]
    return linked

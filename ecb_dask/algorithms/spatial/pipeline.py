"""A fit on an image: the steps that go before and after the fit of its pixels."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.labelled import thin_labels
from ecb_dask.algorithms.pipeline import fit_ecb
from ecb_dask.algorithms.settings import SAMPLE_BYTES, Settings
from ecb_dask.algorithms.spatial.components import find_components
from ecb_dask.algorithms.spatial.learning import learn_surroundings
from ecb_dask.algorithms.spatial.patches import SAMPLED_PIXELS, split_lone_patches, with_groups
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.blocks import Rows, task
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.image import stencils_at
from ecb_dask.kernels.draws import sample_members
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.surroundings import Components, Filters, Surroundings

CASCADE = (1, 2, 4, 8)
LEVELS = (0, 2, 4)  # the pixel, and means over 7 and over 31 pixels across
RINGS = (1, 2, 4)
EVEN_LABELS = 1000  # are drawn evenly from the classes, since a rare one may have none among those held out


def group_patches(labels: Labels, grid: tuple[int, int]) -> tuple[Labels, Labels]:
    """Return the labels in the groups that are held out together, and the same in whole patches."""
    patches = with_groups(labels, grid, reach=sum(CASCADE))
    return split_lone_patches(patches, width=grid[1]), patches


def fit_image(stages: Stages, rows: Rows, labels: Labels, settings: Settings) -> Fitted:
    assert rows.grid is not None
    labels, patches = group_patches(labels, rows.grid)
    rows = _held_if_small(stages, rows)
    if settings.pool_size == "auto":  # The map is the model's alone, and takes no answers from a large pool.
        settings = replace(settings, pool_size=settings.sampled_rows(rows.n_rows, labels.n_classes))
    model = fit_ecb(stages, rows, labels, settings).model
    assert isinstance(model, ECBModel)
    components = find_components(stages, rows, settings)
    if components is None:  # No pixel can learn anything from its neighbours.
        return Fitted(model)
    surroundings, assessment = fit_surroundings(stages, rows, components, model, labels, patches, settings)
    return Fitted(replace(model, surroundings=surroundings, assessment=assessment))


def _held_if_small(stages: Stages, rows: Rows) -> Rows:
    """Read an image once and hold it, if it is no larger than a sample. It takes more passes than a table."""
    if rows.in_memory or 4 * rows.n_rows * rows.n_features > SAMPLE_BYTES:
        return rows
    blocks = stages.executor.persist(rows.as_blocks())
    return replace(rows, source=None, chunks=blocks, chunk_bounds=rows.bounds, transforms=())


@stage("surroundings")
def fit_surroundings(
    stages: Stages,
    rows: Rows,
    components: Components,
    model: ECBModel,
    labels: Labels,
    patches: Labels,
    settings: Settings,
) -> tuple[Surroundings, Assessment]:
    """Look around some labels and a sample of pixels in one pass, and learn from that in one task."""
    filters, assessment = Filters(components, CASCADE, LEVELS, RINGS), model.assessment
    taught = np.union1d(assessment.judged.rows, thin_labels(labels, EVEN_LABELS, settings.seed).rows)
    drawn = sample_members(settings.seed, "surroundings", rows.n_rows, SAMPLED_PIXELS)[1]
    chosen = np.union1d(taught, np.setdiff1d(drawn, labels.rows))
    near, watch = stencils_at(rows, model, filters, labels.n_classes, chosen)

    places = np.searchsorted(labels.rows, taught)
    given = chosen, labels.subset(places), patches.subset(places).groups, assessment, filters, settings
    return stages.executor.compute([task("surroundings", learn_surroundings, near, *given)], watch)[0]

"""A fit on an image: the steps that go before and after the fit of its pixels."""

from dataclasses import fields, replace

import numpy as np

from ecb_dask.algorithms.evidence.weights import independent_labels
from ecb_dask.algorithms.labelled import thin_labels
from ecb_dask.algorithms.pipeline import fit_ecb
from ecb_dask.algorithms.settings import SAMPLE_BYTES, Settings
from ecb_dask.algorithms.spatial import blend
from ecb_dask.algorithms.spatial.components import learn_components, sample_pairs
from ecb_dask.algorithms.spatial.confidence import calibrate, error_estimate
from ecb_dask.algorithms.spatial.context import fit_context
from ecb_dask.algorithms.spatial.patches import split_lone_patches, with_patches
from ecb_dask.algorithms.stages import Stages, stage
from ecb_dask.blocks import Rows, task
from ecb_dask.inference.answers import Fitted
from ecb_dask.inference.image import neighbourhoods
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import generator, sample_members
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.surroundings import Components, Filters, Neighbourhoods, Surroundings

CASCADE = (1, 2, 4, 8)
LEVELS = (0, 2, 4)  # the pixel, and means over 7 and over 31 pixels across
RINGS = (1, 2, 4)
SAMPLED_PIXELS = 2000  # their mean confidence is then known to within a point
EVEN_LABELS = 1000  # are drawn evenly from the classes, since a rare one may have none among those held out


def fit_image(stages: Stages, rows: Rows, labels: Labels, settings: Settings) -> Fitted:
    assert rows.grid is not None
    patches = with_patches(labels, width=rows.grid[1])
    labels = split_lone_patches(patches, width=rows.grid[1])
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
    """An image takes two more passes than a table. One that is no larger than a sample is read only once."""
    if rows.in_memory or 4 * rows.n_rows * rows.n_features > SAMPLE_BYTES:
        return rows
    blocks = stages.executor.persist(rows.map("read", _block))
    # A subclass would go on reading in its own way.
    plain = Rows(**{field.name: getattr(rows, field.name) for field in fields(Rows)})
    return replace(plain, source=None, chunks=blocks, chunk_bounds=rows.bounds)


def _block(block: Array, _: int) -> Array:
    return block


@stage("components", reads=("missing", "seed"))
def find_components(stages: Stages, rows: Rows, settings: Settings) -> Components | None:
    pairs, imputed = sample_pairs(rows, settings.seed), settings.missing == "impute"
    return stages.executor.compute([task("components", learn_components, pairs, imputed)])[0]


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
    """One pass looks around some labels and a sample of pixels, and one task learns from what it saw."""
    filters, assessment = Filters(components, CASCADE, LEVELS, RINGS), model.assessment
    taught = np.union1d(assessment.judged.rows, thin_labels(labels, EVEN_LABELS, settings.seed).rows)
    drawn = sample_members(settings.seed, "surroundings", rows.n_rows, SAMPLED_PIXELS)[1]
    chosen = np.union1d(taught, np.setdiff1d(drawn, labels.rows))
    near, watch = neighbourhoods(rows, model, filters, labels.n_classes, chosen)

    judged_patches = patches.subset(np.searchsorted(labels.rows, assessment.judged.rows)).groups
    taught_labels = labels.subset(np.searchsorted(labels.rows, taught))
    given = chosen, taught_labels, judged_patches, assessment, filters, settings
    return stages.executor.compute([task("surroundings", _learn, near, *given)], watch)[0]


def _learn(
    near: Neighbourhoods,
    chosen: Array,
    labels: Labels,
    patches: Array,
    assessment: Assessment,
    filters: Filters,
    settings: Settings,
) -> tuple[Surroundings, Assessment]:
    answered, labelled = ~np.isnan(near.affinities[:, 0]), np.isin(chosen, labels.rows)
    labels, around = labels.subset(answered[labelled]), near.subset(answered & labelled)
    sample = near.subset(answered & ~labelled) if (answered & ~labelled).any() else around

    # Two scales, each of which reads two levels.
    levels, rng = (
        np.arange(near.features.shape[2]).reshape(len(LEVELS), -1),
        generator(settings.seed, "context"),
    )
    fits = [
        fit_context(around.features, labels, sample.features[:, 0], levels[i : i + 2], rng) for i in (0, 1)
    ]

    judged = np.searchsorted(labels.rows, assessment.judged.rows)
    scores = [blend.pixel_scores_around(around.subset(judged), assessment.held_out)]
    scores += [own[judged] for fit in fits for own in fit.held_out]
    candidates = blend.smoothed_candidates(scores, around.affinities[judged])

    units, testable = _units(labels, judged)
    n_independent = independent_labels(np.unique(patches[testable], return_counts=True)[1])
    witnesses = blend.Witnesses(labels.codes[judged][testable], units[testable], n_independent)
    weights = blend.weigh(candidates[testable], witnesses, units.max() + 1)
    held_out = weights.held_out(candidates, units).astype(np.float32)

    surroundings = blend.as_surroundings(weights, fits, filters)
    smoothed = surroundings.smoothed_at(sample)
    label_shares = np.bincount(labels.codes, minlength=labels.n_classes) / len(labels.codes)
    surroundings = calibrate(surroundings, held_out[testable], witnesses, smoothed, label_shares, settings)

    error, interval = error_estimate(surroundings.calibrated(smoothed), n_independent)
    views = {name: surroundings.pixel_share * weight for name, weight in assessment.view_weights.items()}
    return surroundings, replace(
        assessment,
        estimated_error=error,
        error_interval=interval,
        view_weights=views | {"surroundings": 1 - surroundings.pixel_share},
        held_out=surroundings.calibrated(held_out),
    )


def _units(labels: Labels, judged: Array) -> tuple[Array, Array]:
    """The judged labels' groups, counted from 0; and which leave some of their class behind when held out."""
    assert labels.groups is not None
    classes_of_groups = np.unique([labels.codes, labels.groups], axis=1)[0]
    testable = np.bincount(classes_of_groups)[labels.codes[judged]] > 1
    return np.unique(labels.groups[judged], return_inverse=True)[1], testable

"""From what lies around the labels and a sample of pixels, to a calibrated model and its assessment."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.evidence.belief import Belief
from ecb_dask.algorithms.evidence.shares import sample_shares, with_even_labels
from ecb_dask.algorithms.labelled import independent_labels, weights_by_group
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.spatial import blend
from ecb_dask.algorithms.spatial.confidence import map_inverse_temperature
from ecb_dask.algorithms.spatial.context import fit_context
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.folds import is_testable
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.labels import Labels
from ecb_dask.models.scorers import log_scores
from ecb_dask.models.surroundings import Filters, Stencils, Surroundings


def learn_surroundings(
    stencils: Stencils,
    rows: Array,
    labels: Labels,
    patches: Array,
    assessment: Assessment,
    filters: Filters,
    settings: Settings,
) -> tuple[Surroundings, Assessment]:
    """Fit, weigh and calibrate the models of the surroundings. Return them and the map's assessment.

    `stencils` are at `rows`, which are the labels' and a uniform sample. `assessment` is the pixel model's,
    and `patches` has its judged labels' groups before any was split.
    """
    answered, labelled = ~np.isnan(stencils.affinities[:, 0]), np.isin(rows, labels.rows)
    labels, around = labels.subset(answered[labelled]), stencils.subset(answered & labelled)
    sample = stencils.subset(answered & ~labelled) if (answered & ~labelled).any() else around

    # A model for each scale, which reads a level and the next.
    levels = np.arange(around.features.shape[2]).reshape(len(filters.levels), -1)
    scales = [levels[first : first + 2] for first in range(len(levels) - 1)]
    rng = generator(settings.seed, "context")
    fits = [fit_context(around.features, labels, sample.features[:, 0], scale, rng) for scale in scales]

    # Every candidate, smoothed as the map would be, at labels that it did not see.
    judged = np.searchsorted(labels.rows, assessment.judged.rows)
    scores = [blend.pixel_scores_around(around.subset(judged), assessment.held_out)]
    scores += [by_penalty[judged] for fit in fits for by_penalty in fit.held_out]
    candidates = blend.smoothed_candidates(scores, around.affinities[judged])

    units, testable = _units(labels, judged)
    by_patch = weights_by_group(patches[testable])
    n_independent = independent_labels(np.bincount(patches[testable], by_patch))
    tested = blend.HeldOutLabels(labels.codes[judged][testable], units[testable], n_independent, by_patch)
    weights = blend.weigh(candidates[testable], tested, units.max() + 1)
    surroundings = blend.as_surroundings(weights, fits, filters)

    held_out, smoothed = weights.held_out(candidates, units), surroundings.smoothed_at(sample)
    factor = map_inverse_temperature(held_out[testable], tested)
    counts = np.bincount(labels.codes, minlength=labels.n_classes)
    shares = np.maximum(counts / counts.sum(), 1e-9)
    # People paint as much of a rare class as of a common one, so even a few patches get a step of EM.
    map_scores = np.float32(factor) * log_scores(smoothed)
    to_shares = (counts > 0) * np.log(sample_shares(map_scores) / shares)
    held_out_scores = np.float32(factor) * log_scores(held_out[testable])
    to_shares = with_even_labels(
        to_shares.astype("f4"), map_scores, held_out_scores, tested.codes, n_independent
    )
    belief = Belief(map_scores, shares, to_shares, n_independent)
    surroundings = replace(
        surroundings, inverse_temperature=factor, offsets=np.add(*belief.offsets(settings))
    )

    views = {name: surroundings.pixel_share * weight for name, weight in assessment.view_weights.items()}
    return surroundings, replace(
        belief.assessed(assessment, settings),
        view_weights=views | {"surroundings": 1 - surroundings.pixel_share},
        held_out=surroundings.calibrated(held_out),
    )


def _units(labels: Labels, judged: Array) -> tuple[Array, Array]:
    """Return the judged labels' groups, counted from 0, and which of those labels can be tested.

    A label can be tested if its class is also in another group.
    """
    assert labels.groups is not None
    testable = is_testable(labels.codes, labels.groups)[judged]
    return np.unique(labels.groups[judged], return_inverse=True)[1], testable

"""From what lies around the labels and a sample of pixels, to a calibrated model and its assessment."""

from dataclasses import replace

import numpy as np

from ecb_dask.algorithms.evidence.belief import Belief
from ecb_dask.algorithms.evidence.estimate import held_out_factor
from ecb_dask.algorithms.evidence.shares import sample_shares, with_even_labels
from ecb_dask.algorithms.labelled import independent_labels, weights_by_group
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.spatial import blend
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
    and `patches` has the labels' groups before any was split.
    """
    answered, labelled = ~np.isnan(stencils.affinities[:, 0]), np.isin(rows, labels.rows)
    labels, patches = labels.subset(answered[labelled]), patches[answered[labelled]]
    around = stencils.subset(answered & labelled)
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

    # A label whose class has no other group cannot be tested, and gets no weight.
    assert labels.groups is not None
    codes, units = labels.codes[judged], np.unique(labels.groups[judged], return_inverse=True)[1]
    tested, by_patch = is_testable(labels.codes, labels.groups)[judged], np.zeros(len(judged))
    by_patch[tested] = weights_by_group(patches[judged][tested])
    n_independent = independent_labels(np.bincount(patches[judged], by_patch))
    weights = blend.weigh(candidates, codes, units, by_patch, n_independent)
    surroundings = blend.as_surroundings(weights, fits, filters)

    # Calibrate. A patch's pixels are right or wrong together, so each is only a fraction of a label.
    held_out = weights.held_out(candidates, units)
    fractions = by_patch[tested] * n_independent / max(tested.sum(), 1)
    factor = held_out_factor(held_out[tested], codes[tested], fractions, n_independent)
    on_map, on_labels = (factor * log_scores(p) for p in (surroundings.smoothed_at(sample), held_out[tested]))
    shares, offsets = _share_offsets(on_map, labels, patches)
    offsets = with_even_labels(offsets, on_map, on_labels, codes[tested], n_independent)
    belief = Belief(on_map, shares, offsets, n_independent)
    surroundings = replace(
        surroundings, inverse_temperature=float(factor), offsets=np.add(*belief.offsets(settings))
    )

    views = {name: surroundings.pixel_share * weight for name, weight in assessment.view_weights.items()}
    return surroundings, replace(
        belief.assessed(assessment, settings),
        view_weights=views | {"surroundings": 1 - surroundings.pixel_share},
        held_out=surroundings.calibrated(held_out),
    )


def _share_offsets(scores: Array, labels: Labels, patches: Array) -> tuple[Array, Array]:
    """Return the labels' class shares, and offsets that take the `scores` from those towards the map's.

    People paint as much of a rare class as of a common one, so even a few patches get a step of EM. A patch
    counts once, since its size is the painter's choice. The shares of a few patches are mostly chance, so the
    step is shorter then; a whole one would give every pixel in doubt to the commonest class.
    """
    counts = np.bincount(labels.codes, 1 / np.bincount(patches)[patches], labels.n_classes)
    shares = np.maximum(counts / counts.sum(), 1e-9)
    step = counts.sum() / (counts.sum() + (labels.n_classes - 1) / 2)
    return shares, (step * (counts > 0) * np.log(sample_shares(scores) / shares)).astype(np.float32)

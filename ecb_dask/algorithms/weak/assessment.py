"""Join the opinions into one model, and say how good it and each source are. Only trusted labels judge."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.evidence.belief import Belief
from ecb_dask.algorithms.evidence.estimate import error_interval, held_out_factor
from ecb_dask.algorithms.labelled import independent_labels
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.weak.blend import blended, weigh_by_votes, weigh_opinions
from ecb_dask.algorithms.weak.sources import PRIOR_VOTES
from ecb_dask.algorithms.weak.teaching import Taught, WeakSample, may_stand_in
from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.blocks import Rows
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.votes import chief_words, statements
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.weak import OPINIONS, OpinionWeights, Sources, WeakModel, widened


class Study(NamedTuple):
    """A sample of the rows, and what was learnt on it: with all trusted labels, and without each fold."""

    sample: WeakSample
    judged: Labels  # the labels that are held out in turn; there may be none
    trusted: Trusted  # the same labels, in the sample
    others: Array  # the places of a uniform sample of the unlabelled rows
    taught: Taught
    without_fold: list[Taught]


def join_opinions(
    study: Study, core: ECBModel, known: Array, by_core: Array, rows: Rows, settings: Settings
) -> WeakModel:
    """Weigh the opinions, estimate the blend's error, and judge each source.

    The `core` has the `known` classes, and gives the probabilities `by_core` to the study's other rows.
    """
    sample, others, taught = study.sample, study.others, study.taught
    opinions, spoken = taught.opinions(sample, others, widened(by_core, known), known), sample.spoken[others]
    no_rows = np.empty((0, sample.n_classes), np.float32)
    if study.without_fold:
        weights, held_out = _weigh(study, widened(core.assessment.held_out, known), known)
    else:
        unseen = ~may_stand_in(sample.rows[others], settings.seed)
        weights, held_out = weigh_by_votes(opinions[unseen]), no_rows
    used = weights[round(spoken.mean())] * opinions.any(axis=(0, 1))
    used /= max(used.sum(), 1e-9)
    belief = _belief(blended(opinions, weights, spoken), study.trusted, float(used[0]))
    blend = OpinionWeights(weights, np.add(*belief.offsets(settings)).astype(np.float32))
    assessment = replace(core.assessment, judged=study.judged, held_out=held_out, starved=())
    assessment = _assess(assessment, belief, study.trusted, used, settings)
    sources = _judge_sources(study, rows, *belief.answers(settings), held_out)
    by_student = no_rows if taught.student is None else taught.student[sample.spoken]
    parts = sample.basis, taught.lessons, blend, sources, assessment, sample.rows[sample.spoken], by_student
    return WeakModel(core, known, *parts)


def _weigh(study: Study, by_core: Array, known: Array) -> tuple[Array, Array]:
    """Return the opinions' weights, and each trusted label's probabilities when it has no say in anything."""
    trusted, spoken = study.trusted, study.sample.spoken[study.trusted.places]
    folds, testable = trusted.folds(), trusted.testable()
    opinions, scores = np.zeros((*by_core.shape, len(OPINIONS)), np.float32), np.zeros_like(by_core)
    by_core[~testable] = known / known.sum()  # Without a class's only label, the core cannot know.
    for fold, taught in zip(folds, study.without_fold, strict=True):
        opinions[fold] = taught.opinions(study.sample, trusted.places[fold], by_core[fold], known)
    for fold in folds:
        weights = weigh_opinions(opinions[~fold], trusted.subset(~fold), spoken[~fold])
        scores[fold] = blended(opinions[fold], weights, spoken[fold])
    factor = held_out_factor(softmax(scores[testable]), trusted.codes[testable], trusted.weights[testable])
    return factor * weigh_opinions(opinions, trusted, spoken), softmax(factor * scores)


def _belief(scores: Array, trusted: Trusted, core_weight: float) -> Belief:
    """Return the belief in the blend's `scores`, whose class shares need no correction."""
    zeros = np.zeros(scores.shape[1], np.float32)
    if not len(trusted.codes) or not (testable := trusted.testable()).any():
        return Belief(scores, zeros, zeros, 0)
    # Classes that the labels missed are lost only as far as the answers rest on the core.
    lone = min(float(np.average(~testable, weights=trusted.weights)), TUNING.most_unseen) * core_weight
    of_groups = np.bincount(trusted.groups, trusted.weights)
    return Belief(scores, zeros, zeros, max(min(independent_labels(of_groups), of_groups.sum()), 1), lone)


def _assess(
    found: Assessment, belief: Belief, trusted: Trusted, used: Array, settings: Settings
) -> Assessment:
    """Give the core's assessment the blend's estimated error, and the weights that the blend `used`."""
    views = {name: weight * float(used[0]) for name, weight in found.view_weights.items()}
    for name, weight in zip(OPINIONS[1:], used[1:].tolist(), strict=True):
        if weight:
            views[name.removeprefix("corrected ")] = views.get(name.removeprefix("corrected "), 0) + weight
    found = belief.assessed(replace(found, view_weights=views), settings)
    if not belief.n_labels:
        return replace(found, precision=None, unlike_share=0.0, supervised_error=np.nan)
    # The held-out mistakes are a second witness, though a biased one if the labels were sought out.
    counted = float(np.average(found.held_out.argmax(axis=1) != trusted.codes, weights=trusted.weights))
    error = max((found.estimated_error + counted) / 2, belief.unseen)
    bounds = *found.error_interval, *error_interval(error, belief.n_labels, belief.unseen, found.unlike_share)
    return replace(found, error_interval=(min(bounds), max(bounds)))


def _judge_sources(study: Study, data: Rows, proba: Array, answers: Array, held_out: Array) -> Sources:
    """Count each source's hits on the labels. Elsewhere take the model's word, corrected by those counts."""
    assert data.weak is not None
    weak, sample, trusted, classes = data.weak, study.sample, study.trusted, study.taught.classes
    n_sources, n_classes = len(weak.names), sample.n_classes
    targets, worth = trusted.targets(n_classes), trusted.weights[:, None]

    def total(places: Array, values: Array | float) -> Array:
        """For each source, the sum of `values` (rows × classes) at the classes that it gives those rows."""
        rows, said = statements(sample.votes[places], weak.sources)
        words = chief_words(said)
        rows, words = rows[classes[words] >= 0], words[classes[words] >= 0]
        found = np.broadcast_to(values, (len(places), n_classes))[rows, classes[words]]
        return np.bincount(weak.sources[words], found, n_sources)

    n_votes, n_trusted = total(study.others, 1), total(trusted.places, 1)
    missed = total(trusted.places, targets - worth * held_out) / (total(trusted.places, worth) + PRIOR_VOTES)
    n_others = np.maximum(weak.coverage * data.n_rows - n_trusted, 0) * (n_votes > 0)
    with np.errstate(invalid="ignore"):
        on_others = np.clip(total(study.others, proba) / np.maximum(n_votes, 1) + missed, 0, 1)
        n_right = n_others * on_others + total(trusted.places, one_hot(trusted.codes, n_classes))
        accuracy = n_right / (n_others + n_trusted) if len(targets) else np.full(n_sources, np.nan)
        agreement = total(study.others, one_hot(answers, n_classes)) / n_votes
    found = weak.coverage, accuracy, agreement, n_trusted.astype(np.int64)
    return Sources(weak.names, weak.sources, weak.words, classes, *found)

"""Join the opinions into one model, and say how good it and each source are. Only trusted labels judge."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ecb_dask.algorithms.evidence.estimate import error_interval, expected_errors, held_out_factor
from ecb_dask.algorithms.labelled import independent_labels
from ecb_dask.algorithms.settings import Settings
from ecb_dask.algorithms.tuning import TUNING
from ecb_dask.algorithms.weak.blend import stacked, weigh_by_votes, weigh_opinions
from ecb_dask.algorithms.weak.sources import PRIOR_VOTES, check_sources
from ecb_dask.algorithms.weak.teaching import Taught, WeakSample, may_stand_in
from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.blocks.weak import WeakLabels
from ecb_dask.kernels.arrays import Array, one_hot
from ecb_dask.kernels.loss import share_offsets, softmax
from ecb_dask.kernels.votes import chief_words, statements
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.labels import Labels
from ecb_dask.models.weak import OPINIONS, OpinionWeights, Sources, WeakModel, widened


class CoreFit(NamedTuple):
    """The core's model, and what it says of two parts of the sample."""

    model: ECBModel
    known: Array  # which classes it has
    judged: Labels  # those that it held out, with the codes of all classes; there may be none
    trusted: Trusted  # the same labels, in the sample
    others: Array  # the places of a uniform sample of the unlabelled rows
    proba: Array  # its probabilities for those
    n_rows: int  # of all the data


def join_opinions(
    sample: WeakSample,
    core: CoreFit,
    taught: Taught,
    without_fold: list[Taught],
    weak: WeakLabels,
    settings: Settings,
) -> WeakModel:
    """Weigh the opinions, estimate the blend's error, and judge each source."""
    spoken = (np.diff(sample.votes.indptr) > 0).astype(np.intp)
    opinions = stacked(taught.opinions(sample, core.others, widened(core.proba, core.known), core.known))
    if without_fold:
        weights, held_out = _weigh(sample, core, without_fold, spoken[core.trusted.places])
    else:
        unseen = ~may_stand_in(sample.rows[core.others], settings.seed)
        weights, held_out = weigh_by_votes(opinions[unseen]), np.empty((0, sample.n_classes), np.float32)
    scores = np.einsum("nco,no->nc", opinions, weights[spoken[core.others]])
    to_shares, by_weight = _offsets(scores, settings)
    proba, answers = softmax(scores + to_shares), (scores + to_shares + by_weight).argmax(axis=1)

    used = weights[round(spoken[core.others].mean())] * opinions.any(axis=(0, 1))
    assessment = _assess(core, proba, answers, held_out, used / max(used.sum(), 1e-9))
    sources = _judge_sources(sample, core, weak, proba, answers, held_out)
    blend = OpinionWeights(weights, (to_shares + by_weight).astype(np.float32))
    seen = np.flatnonzero(spoken * sample.answered)
    by_student = (
        np.empty((0, sample.n_classes), np.float32) if taught.student is None else taught.student[seen]
    )
    parts = sample.basis, taught.lessons, blend, sources, assessment, sample.rows[seen], by_student
    return WeakModel(core.model, core.known, *parts)


def _weigh(
    sample: WeakSample, core: CoreFit, without_fold: list[Taught], spoken: Array
) -> tuple[Array, Array]:
    """The opinions' weights, and each trusted label's probabilities when it has no say in anything."""
    trusted, folds, testable = core.trusted, core.trusted.folds(), core.trusted.testable()
    opinions = np.zeros((len(folds), sample.n_classes, len(OPINIONS)), np.float32)
    scores = np.zeros(opinions.shape[:2], np.float32)
    by_core = widened(core.model.assessment.held_out, core.known)
    by_core[~testable] = core.known / core.known.sum()  # Without a class's only label, the core cannot know.
    for fold, taught in enumerate(without_fold):
        in_fold = folds == fold
        opinions[in_fold] = stacked(
            taught.opinions(sample, trusted.places[in_fold], by_core[in_fold], core.known)
        )
    for in_fold in (folds == fold for fold in range(len(without_fold))):
        weights = weigh_opinions(opinions[~in_fold], trusted.subset(~in_fold), spoken[~in_fold] > 0)
        scores[in_fold] = np.einsum("nco,no->nc", opinions[in_fold], weights[spoken[in_fold]])
    factor = held_out_factor(softmax(scores[testable]), trusted.codes[testable], trusted.weights[testable])
    return factor * weigh_opinions(opinions, trusted, spoken > 0), softmax(factor * scores)


def _offsets(scores: Array, settings: Settings) -> tuple[Array, Array]:
    """What meets `class_prior`, and what `class_weight` adds to the answers."""
    to_shares = by_weight = np.zeros(scores.shape[1], np.float32)
    if settings.class_prior is not None:
        to_shares = share_offsets(scores, settings.class_prior)
    if isinstance(settings.class_weight, str):
        by_weight = -np.log(softmax(scores + to_shares).sum(axis=0) + 1)
    elif settings.class_weight is not None:
        by_weight = np.log(settings.class_weight)
    return to_shares, by_weight


def _assess(core: CoreFit, proba: Array, answers: Array, held_out: Array, weights: Array) -> Assessment:
    """The core's assessment, with the blend's weights, held-out probabilities and estimated error."""
    of_core, trusted = core.model.assessment, core.trusted
    views = {name: weight * float(weights[0]) for name, weight in of_core.view_weights.items()}
    for name, weight in zip(OPINIONS[1:], weights[1:].tolist(), strict=True):
        if weight:
            views[name.removeprefix("corrected ")] = views.get(name.removeprefix("corrected "), 0) + weight
    found = replace(of_core, view_weights=views, judged=core.judged, held_out=held_out, starved=())
    if not len(trusted.codes) or not trusted.testable().any():
        found = replace(found, precision=None, unlike_share=0.0, supervised_error=np.nan)
        return replace(found, estimated_error=np.nan, error_interval=(0.0, 1.0))
    # Classes that the labels missed (Good and Turing) are lost as far as the answers rest on the core.
    untested = float(np.average(~trusted.testable(), weights=trusted.weights))
    unseen = min(untested, TUNING.most_unseen) * float(weights[0])
    of_groups = np.bincount(trusted.groups, trusted.weights)
    n_labels = max(min(independent_labels(of_groups), of_groups.sum()), 1)
    error, precision = expected_errors(proba, answers, unseen, n_labels)
    # The held-out mistakes are a second witness, though a biased one if the labels were sought out.
    counted = float(np.average(held_out.argmax(axis=1) != trusted.codes, weights=trusted.weights))
    estimates = error, max((error + counted) / 2, unseen)
    lows, highs = zip(
        *(error_interval(one, n_labels, unseen, of_core.unlike_share) for one in estimates), strict=True
    )
    interval = min(lows), max(highs)
    return replace(found, estimated_error=error, error_interval=interval, precision=precision)


def _judge_sources(
    sample: WeakSample, core: CoreFit, weak: WeakLabels, proba: Array, answers: Array, held_out: Array
) -> Sources:
    """Count each source's hits on the labels. Elsewhere take the model's word, corrected by those counts."""
    n_sources, trusted, n_classes = len(weak.names), core.trusted, sample.n_classes
    classes, targets, worth = weak.classes, trusted.targets(n_classes), trusted.weights[:, None]
    if len(weak.words):
        classes = check_sources(sample.votes[trusted.places], sample.words, targets).classes

    def total(places: Array, values: Array | float) -> Array:
        """For each source, the sum of `values` (rows × classes) at the classes that it gives those rows."""
        rows, said = statements(sample.votes[places], weak.sources)
        words = chief_words(said)
        rows, words = rows[classes[words] >= 0], words[classes[words] >= 0]
        found = np.broadcast_to(values, (len(places), n_classes))[rows, classes[words]]
        return np.bincount(weak.sources[words], found, n_sources)

    n_votes, n_trusted = total(core.others, 1), total(trusted.places, 1)
    missed = total(trusted.places, targets - worth * held_out) / (total(trusted.places, worth) + PRIOR_VOTES)
    n_others = np.maximum(weak.coverage * core.n_rows - n_trusted, 0) * (n_votes > 0)
    with np.errstate(invalid="ignore"):
        on_others = np.clip(total(core.others, proba) / np.maximum(n_votes, 1) + missed, 0, 1)
        n_right = n_others * on_others + total(trusted.places, one_hot(trusted.codes, n_classes))
        accuracy = n_right / (n_others + n_trusted) if len(targets) else np.full(n_sources, np.nan)
        agreement = total(core.others, one_hot(answers, n_classes)) / n_votes
    found = weak.coverage, accuracy, agreement, n_trusted.astype(np.int64)
    return Sources(weak.names, weak.sources, weak.words, classes, *found)

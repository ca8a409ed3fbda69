"""Teach the students and weigh the sources on a sample of the rows, with some trusted labels or none."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax
from scipy.stats import rankdata

from ecb_dask.algorithms.weak.blend import WITHOUT_TRUSTED
from ecb_dask.algorithms.weak.names import Prototypes, learn_names
from ecb_dask.algorithms.weak.selection import weight_of_wrong
from ecb_dask.algorithms.weak.sources import Words, check_sources, count_confusions, learn_sources
from ecb_dask.algorithms.weak.student import Student, learn_basis
from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.errors import InputError
from ecb_dask.kernels.arrays import Array, Matrix, margins, ranks_within, stochastic_rows
from ecb_dask.kernels.draws import generator, keyed_integers
from ecb_dask.models.labels import Labels
from ecb_dask.models.space import Space
from ecb_dask.models.weak import FROM_FEATURES, Basis, Lessons

STAND_INS = 200  # weak labels that the core is fitted to, where there are no trusted ones
STAND_INS_A_CLASS = 3
LEAST_KAPPA = 0.02  # since a source may know what the features do not


@dataclass(frozen=True)
class WeakSample:
    """The sampled rows, in the forms that every fold reads."""

    rows: Array  # their numbers in the data, in order
    answered: Array  # which of them have cells enough to be answered
    spoken: Array  # which of those have a vote
    votes: Matrix
    words: Words
    n_classes: int
    basis: Basis
    prototypes: Prototypes | None
    student: Student | None  # of the sources


class Taught(NamedTuple):
    """The lessons, and the two students' held-out probabilities for the sample."""

    lessons: Lessons
    names: Array | None
    student: Array | None
    classes: Array  # the one that each word stands for, or -1

    def opinions(
        self, sample: WeakSample, places: Array, core: Array | float = 1, known: Any = np.True_
    ) -> Array:
        """Return rows × classes × opinions for the sample's rows at `places`, with 0 for an absent opinion.

        `core` has the core's probabilities for its `known` classes. By default it favours none.
        """
        zeros = np.zeros((len(places), sample.n_classes), np.float32)
        names, student = (None if proba is None else proba[places] for proba in (self.names, self.student))
        votes, sources = sample.votes[places], sample.words.sources
        opinions = self.lessons.opinions(zeros + core, known, names, student, votes, sources)
        return np.stack([zeros if opinion is None else opinion for opinion in opinions], axis=2)


def prepare(
    rows: Array, raw: Matrix, votes: Matrix, words: Words, vectors: list[Any], space: Space, seed: int
) -> WeakSample:
    """Do the work that all folds share. `vectors` has each class's prototype, or None."""
    features, answered = space.scaling.features(raw)
    basis, points = learn_basis(features, space, len(vectors), seed)
    prototypes, spoken = None, answered & (np.diff(votes.indptr) > 0)
    if (given := np.array([vector is not None for vector in vectors])).any():
        placed = np.zeros((len(vectors), points.shape[1]), np.float32)
        placed[given] = basis.space.points(np.array([vector for vector in vectors if vector is not None]))
        prototypes = Prototypes(placed, given, space.angular, Student(basis, points, answered), points)
    student = Student(basis, points, spoken) if spoken.any() else None
    return WeakSample(rows, answered, spoken, votes, words, len(vectors), basis, prototypes, student)


def reweighed(sample: WeakSample, trusted: Trusted) -> Trusted:
    """Return the labels, with less weight on any corrections of the votes, or of the class names' answers.

    What a row's vote is, and how doubtful, comes from a fit with no label, which they cannot have misled.
    """
    if sample.prototypes and not sample.prototypes.given.all():
        sample = replace(sample, prototypes=None)  # Some names alone cannot answer a row.
    words, n_classes = sample.words, sample.n_classes
    voted = sample.answered if sample.prototypes and not sample.student else sample.spoken
    if not (judging := voted[trusted.places]).any():
        return trusted
    if (words.classes < 0).all():  # Then only the labels tell what the words mean.
        met = sample.votes[trusted.places].T @ trusted.targets(n_classes)
        words = words._replace(classes=np.where(met.any(axis=1), met.argmax(axis=1), -1))
    alone = teach(replace(sample, words=words), trusted.subset(slice(0)))
    rows = np.flatnonzero(voted)
    opinions = alone.opinions(sample, rows) * WITHOUT_TRUSTED
    foretold = opinions[..., :FROM_FEATURES].sum(axis=2).argmax(axis=1)
    said = opinions[..., FROM_FEATURES].argmax(axis=1) if sample.student else foretold
    by_chance = np.bincount(said, minlength=n_classes)[foretold].mean() / len(rows)
    kappa = max((np.mean(said == foretold) - by_chance) / (1 - by_chance + 1e-9), LEAST_KAPPA)
    ranks = rankdata(log_softmax(opinions.sum(axis=2), axis=1)[np.arange(len(rows)), said])

    places, weights = np.searchsorted(rows, trusted.places[judging]), trusted.weights.copy()
    quantiles, wrong = (ranks[places] - 0.5) / len(rows), said[places] != trusted.codes[judging]
    factor = weight_of_wrong(quantiles, wrong, weights[judging], n_classes, kappa, words.are_names)
    weights[np.flatnonzero(judging)[wrong]] *= factor
    return trusted._replace(weights=weights)


def teach(sample: WeakSample, trusted: Trusted) -> Taught:
    """Teach the student of the names and that of the sources, with the help of these trusted labels."""
    lessons, names, words = Lessons(), None, sample.words
    if sample.prototypes:
        names, weights = learn_names(sample.prototypes, trusted)
        lessons = Lessons(names=weights)
    if not sample.student:
        return Taught(lessons, names, None, words.classes)
    if len(np.unique(trusted.codes)) < 2:  # One class's labels would make every word look like that class.
        trusted = trusted.subset(slice(0))
    places, targets = trusted.places, trusted.targets(sample.n_classes)
    guessed = None if names is None else stochastic_rows(sample.votes.T @ names + 1 / sample.n_classes)
    checked = check_sources(sample.votes[places], words, targets, guessed)
    student, weights, ratios = learn_sources(sample.student, sample.votes, words.sources, checked)
    lessons = replace(lessons, student=weights, ratios=ratios)
    if len(places):
        confusions = count_confusions(student[places], targets)
        lessons = replace(lessons, student_confusions=confusions, counted_ratios=checked.ratios)
    return Taught(lessons, names, student, checked.classes)


def may_stand_in(rows: Array, seed: int) -> Array:
    """Choose half of the rows at random, so that the other half's votes can judge the core fairly."""
    return keyed_integers(seed, "stand-ins", rows) % 2 == 0


def surest_labels(sample: WeakSample, taught: Taught, labels: Labels, seed: int) -> Labels:
    """What stands in for trusted labels: any given ones, and random rows from each class's surer half."""
    places = np.flatnonzero(sample.answered & ~np.isin(sample.rows, labels.rows))
    scores = taught.opinions(sample, places) @ WITHOUT_TRUSTED
    allowed, best = may_stand_in(sample.rows[places], seed), scores.argmax(axis=1)
    allowed |= ~np.isin(best, best[allowed])  # A small class may have no row in that half.
    order = np.argsort(-margins(scores), kind="stable")
    order = order[allowed[order]]
    rows, codes = sample.rows[places[order]], best[order]
    surer = np.flatnonzero(ranks_within(codes) < np.bincount(codes)[codes] / 2)
    surer = generator(seed, "stand-ins").permutation(surer)
    chosen = surer[(np.arange(len(surer)) < STAND_INS) | (ranks_within(codes[surer]) < STAND_INS_A_CLASS)]
    rows, codes = np.append(labels.rows, rows[chosen]), np.append(labels.codes, codes[chosen])
    if len(np.unique(codes)) < 2:
        raise InputError(
            "The weak labels or class names give every row the same class; label some rows of each class."
        )
    return Labels(np.sort(rows), codes[np.argsort(rows)].astype(np.int32), labels.classes)

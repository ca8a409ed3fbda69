"""Correct for trusted labels that were given where a source looked wrong, as from a list of doubtful labels.

Taken for a random sample, such labels say that a good source is useless, or that its words mean other
classes. Two things give them away: their rows' votes are among the most surprising of all, or they agree
with the source less often than chance would. Each label is then weighed by the chance that it is one of the
random ones, which is the inverse of its row's chance of being chosen.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from ecb_dask.algorithms.weak.sources import Words
from ecb_dask.algorithms.weak.student import Student
from ecb_dask.algorithms.weak.trusted import Trusted
from ecb_dask.kernels.arrays import Array, Matrix, dense
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.votes import chief_words, statements

# Each hypothesis is that some share of the labels was drawn from some tail of the most surprising votes.
SHARES, TAILS = (grid.ravel() for grid in np.meshgrid([0.1, 0.3, 0.5, 0.7, 0.9], 2 ** -np.arange(1, 8, 0.5)))
RANDOM_ODDS = 10  # that the labels were drawn at random instead
CORRECTIONS = np.array([0.6, 0.8, 0.9, 0.99])  # the share of the labels that were given to mend a source
USUAL_ACCURACY = 0.8  # of a source that is worth mending
LEANINGS = np.array([0.25, 0.5, 0.7])  # a in Beta(a, 1), the quantiles of wrong votes; 1 would be no leaning
TELLING_WORDS = 16  # the commonest, by which the student's penalty is chosen


def correct_selection(trusted: Trusted, student: Student | None, votes: Matrix, legend: Words) -> Trusted:
    """The same labels, with less weight on those that were sought out."""
    if student is None or not len(trusted.places):
        return trusted
    sources = legend.sources
    rows, stated = statements(votes, sources)
    words = chief_words(stated)
    expected = pd.Series(_expected(student, votes, sources, rows, words)).groupby(words)
    quantiles = ((expected.rank() - 0.5) / expected.transform("size")).to_numpy()

    label_at = np.full(votes.shape[0], -1)
    label_at[trusted.places] = np.arange(len(trusted.places))
    labelled = (label_at[rows] >= 0) & student.taught[rows]
    factors = np.ones(len(trusted.places), np.float32)
    # Rules that seldom speak show it only together, so all the sources are also taken as one.
    for part in (labelled, *(labelled & (sources[words] == source) for source in np.unique(sources))):
        labels = label_at[rows[part]]
        worth = trusted.weights[labels] / np.bincount(labels)[labels]
        np.minimum.at(factors, labels, _inverse_chances(quantiles[part], worth))
        if (named := legend.classes[words[part]] >= 0).any():
            said, labels, worth = words[part][named], labels[named], worth[named]
            chances = _if_corrections(legend.classes[said], trusted.codes[labels], worth)
            if not legend.are_names[said].all():
                chances += (1 - chances) * _chance_renumbered(quantiles[part][named], worth)
            np.minimum.at(factors, labels, chances)
    return trusted._replace(weights=trusted.weights * factors)


def _expected(student: Student, votes: Matrix, sources: Array, rows: Array, words: Array) -> Array:
    """How well each row's features, and its other sources, foretell the word that was said of it."""
    expected, counts = np.zeros(len(rows), np.float32), votes.sum(axis=0)
    penalty = student.best_penalty(dense(votes[:, np.argsort(-counts, kind="stable")[:TELLING_WORDS]]))
    for source in np.unique(sources[words]):
        legend, spoken = np.flatnonzero(sources == source), sources[words] == source
        said, others = dense(votes[:, legend]), votes[:, np.flatnonzero(sources != source)]
        scores = student.learn(said, penalty)[0]
        scores += others @ (others.T @ (said - said.mean(axis=0)) / (counts[sources != source, None] + 1))
        expected[spoken] = scores[rows[spoken], np.searchsorted(legend, words[spoken])]
    return expected


def _inverse_chances(quantiles: Array, worth: Array) -> Array:
    """From 0 to 1 for each vote: the chance that its label is one of the random ones, over all hypotheses."""
    densities = 1 - SHARES + SHARES / TAILS * (quantiles[:, None] < TAILS)
    evidence = np.append(worth @ np.log(densities) - np.log(len(SHARES)), np.log(RANDOM_ODDS))
    *sought, random = softmax(evidence[None])[0]
    return random + (1 - SHARES) / densities @ sought


def _if_corrections(said: Array, codes: Array, worth: Array) -> Array:
    """As `_inverse_chances`, for the hypotheses that most labels were given because the vote was wrong.

    Only those count under which the labels would agree with the source clearly less often than by chance,
    so that a useless source is not taken for a good one that was mended.
    """
    n_classes, agrees = max(said.max(), codes.max()) + 1, said == codes
    chance = np.bincount(said, worth, n_classes) @ np.bincount(codes, worth, n_classes) / worth.sum() ** 2
    chance = np.clip(chance, 1 / (n_classes + 1), 0.9)
    shares = CORRECTIONS[2 / 3 * chance > (1 - CORRECTIONS) * USUAL_ACCURACY]

    def evidence(agreement: Array) -> Array:
        return worth @ agrees * np.log(agreement) + worth @ ~agrees * np.log1p(-agreement)

    if_random = logsumexp(evidence(chance + (0.99 - chance) * np.linspace(0, 1, 5)), b=RANDOM_ODDS / 5)
    if_mended = evidence((1 - shares) * USUAL_ACCURACY) - np.log(len(CORRECTIONS))
    *mended, random = softmax(np.append(if_mended, if_random)[None])[0]
    wrong = (1 - shares) * (1 - USUAL_ACCURACY)
    return np.where(agrees, 1, random + wrong / (wrong + shares) @ mended)


def _chance_renumbered(quantiles: Array, worth: Array) -> float:
    """The chance that numbers which disagree with the labels are another numbering, and not mistakes.

    Mistakes are more surprising than other votes, and the votes of another numbering are not.
    """
    if_mistakes = worth.sum() * np.log(LEANINGS) + (LEANINGS - 1) * (worth @ np.log(quantiles))
    return float(expit(-logsumexp(if_mistakes, b=1 / len(LEANINGS))))

"""Learn what each source's words mean, together with a student of the sources (Raykar et al. 2010).

The student predicts each row without its own votes, so it is a witness that is independent of them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logsumexp

from ecb_dask.algorithms.weak.student import Student
from ecb_dask.kernels.arrays import Array, Matrix, one_hot, stochastic_rows
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.votes import chief_words, statements, sum_by_row

ROUNDS = 4  # of the student
STEPS = 4  # of expectation maximisation in each
USUAL_SKILL = 0.7  # a source's skill is the share of its votes that are no guess
PRIOR_VOTES = 10  # what a belief about a source's skill is worth, in votes of known truth
PRIOR_LABELS = 4  # the same for what one word means
SOURCE_VOTES = 100  # what its source's skill is worth for one word, in votes whose truth is inferred
SKILLS = np.linspace(0.025, 0.975, 20)


class Words(NamedTuple):
    """All the sources' legends. A word is one value in one source's legend."""

    sources: Array  # the source of each word
    classes: Array  # the class that has the same name, or -1
    are_names: bool  # whether all words are text, and none is a number


class Checked(NamedTuple):
    """What the trusted labels say of the sources."""

    meanings: Array  # words × classes: what each word stands for, when it is no guess
    skills: Array  # of each source, in those meanings
    n_votes: Array  # of each source, that were checked, by the labels' weights
    ratios: Array  # P(class | word) / P(class), as counted
    classes: Array  # the one class that each word stands for, or -1


def check_sources(votes: Matrix, words: Words, targets: Array, guessed: Array | None = None) -> Checked:
    """Judge the sources by their votes on the trusted rows. `targets` is from `Trusted.targets`.

    A source either names the classes and sometimes guesses, or has a legend of its own. The counts give
    the odds of the two, by their marginal likelihoods. `guessed` is words × classes: the probabilities that
    the classes' names give the rows of each word. It counts as one label for a word that names no class.
    """
    rows, said = statements(votes, words.sources)
    shares, n_classes = _class_shares(targets), targets.shape[1]
    counts = np.zeros((len(words.sources), n_classes))
    np.add.at(counts, chief_words(said), targets[rows])
    totals, named = counts.sum(axis=1), one_hot(words.classes, n_classes)
    by_source = one_hot(words.sources, words.sources.max() + 1).T

    believed = shares if guessed is None else np.where(words.classes[:, None] < 0, guessed, shares)
    free = (counts + believed) / (totals[:, None] + 1)
    if_free = (gammaln(counts + shares) - gammaln(shares)).sum(axis=1) - gammaln(totals + 1)
    if_named = [(counts * np.log(skill * named + (1 - skill) * shares)).sum(axis=1) for skill in SKILLS]
    gains = by_source @ ((np.transpose(if_named) - if_free[:, None]) * (words.classes >= 0)[:, None])
    # People mostly mean what they say, so the names start at odds of 100 to 1.
    is_named = expit(logsumexp(gains, axis=1, b=1 / len(SKILLS)) + np.log(100))
    weights = (is_named[words.sources] * (words.classes >= 0))[:, None]
    meanings = weights * named + (1 - weights) * free

    as_named = np.where(words.classes[:, None] >= 0, named, shares)
    named_skills = _skills(counts, as_named, shares, words.sources)
    own_legend = ((is_named < 0.5) & (named_skills < USUAL_SKILL / 2))[words.sources] | (words.classes < 0)
    classes = np.where(own_legend, np.where(totals > 0, counts.argmax(axis=1), -1), words.classes)
    ratios = (counts + PRIOR_LABELS * shares) / (totals[:, None] + PRIOR_LABELS) / shares
    skills = _skills(counts, meanings, shares, words.sources)
    return Checked(meanings, skills, by_source @ totals, ratios.astype(np.float32), classes)


def learn_sources(
    student: Student, votes: Matrix, sources: Array, checked: Checked
) -> tuple[Array, Array, Array]:
    """Each row's held-out probabilities, the student's weights, and P(class | word) / P(class)."""
    (rows, said), taught = statements(votes, sources), student.taught
    n_classes = checked.meanings.shape[1]
    shares = np.full(n_classes, 1 / n_classes)
    ratios = (_mixed(checked.skills[sources], checked.meanings, shares) / shares).astype(np.float32)
    likelihoods = said @ ratios
    evidence = sum_by_row(rows, np.log(likelihoods), len(taught))
    posterior, factor, offsets = softmax(evidence), np.float32(4), np.zeros(n_classes, np.float32)
    penalty = student.best_penalty(posterior)
    for _ in range(ROUNDS):
        scores, weights = student.learn(posterior, penalty)
        for _ in range(STEPS):
            factor, offsets = _calibrated(scores[taught], evidence[taught], factor, offsets)
            posterior = softmax(factor * scores + offsets + evidence)
            shares = (taught @ posterior + 1) / (taught.sum() + n_classes)
            counts = ratios * (said.T @ (posterior[rows] / likelihoods))
            ratios = (_confusions(counts, shares, sources, checked) / shares).astype(np.float32)
            likelihoods = said @ ratios
            evidence = sum_by_row(rows, np.log(likelihoods), len(taught))
        posterior = softmax(factor * scores + offsets + evidence)
    weights *= factor
    weights[-1] += offsets
    return softmax(factor * scores + offsets), weights, ratios


def count_confusions(proba: Array, targets: Array) -> Array:
    """P(class | answer) / P(class), from a model's probabilities for the trusted rows."""
    shares = _class_shares(targets)
    return stochastic_rows(proba.T @ targets + PRIOR_LABELS * shares) / shares


def _class_shares(targets: Array) -> Array:
    """The classes' shares of the labels, with one more label for each."""
    counts = targets.sum(axis=0) + 1
    return counts / counts.sum()


def _mixed(skills: Array, meanings: Array, shares: Array) -> Array:
    """P(class | word), if a vote has the word's meaning by its skill, and is else a guess."""
    return skills[:, None] * meanings + (1 - skills[:, None]) * shares


def _skills(
    counts: Array,
    meanings: Array,
    shares: Array,
    groups: Array,
    prior: Any = USUAL_SKILL,
    worth: Any = PRIOR_LABELS,
) -> Array:
    """The skill of each group of words, by least squares on the counts of words × classes."""
    totals, lean = counts.sum(axis=1), meanings - shares
    found = np.bincount(groups, ((counts - totals[:, None] * shares) * lean).sum(axis=1))
    possible, weight = np.bincount(groups, totals * (lean**2).sum(axis=1)), worth * (1 - shares @ shares)
    return np.clip((found + weight * prior) / (possible + weight), 0, 0.999)


def _confusions(counts: Array, shares: Array, sources: Array, checked: Checked) -> Array:
    """P(class | word): the word's expected counts, and as many again as its source has, by the word's skill.

    A source's own confusions look like the student's, so a free table would learn the student's mistakes.
    """
    believed, meanings = checked.n_votes / (checked.n_votes + PRIOR_VOTES), checked.meanings
    of_sources = believed * checked.skills + (1 - believed) * _skills(counts, meanings, shares, sources)
    # The words of a source with little skill cannot differ much in theirs: the variance is that of a share.
    low = np.clip(of_sources[sources], 0.01, 0.5)
    worth = SOURCE_VOTES / (4 * low * (1 - low))
    skills = _skills(counts, meanings, shares, np.arange(len(sources)), of_sources[sources], worth)
    pooled = np.bincount(sources, counts.sum(axis=1)) + PRIOR_VOTES
    return stochastic_rows(counts + pooled[sources, None] * _mixed(skills, meanings, shares))


def _calibrated(
    scores: Array, evidence: Array, factor: np.float32, offsets: Array
) -> tuple[np.float32, Array]:
    """Two Newton steps towards the factor and offsets under which the scores best foretell the votes."""
    for _ in range(2):
        prior, posterior = (softmax(factor * scores + offsets + added) for added in (0, evidence))
        means = np.einsum("nc,nc->n", prior, scores)
        slope = np.vdot(posterior, scores) - means.sum()
        curvature = max(np.vdot(prior * scores, scores) - means @ means, 1e-6)
        factor = np.float32(np.clip(factor + slope / curvature, factor / 2, np.minimum(2 * factor, 100)))
        offsets = offsets + np.log((posterior.sum(axis=0) + 1) / (prior.sum(axis=0) + 1))
    return factor, offsets

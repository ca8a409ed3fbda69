"""A model that joins the fit of the trusted labels with imperfect sources and class names."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ecb_dask.kernels.arrays import Array, Matrix, tiles
from ecb_dask.kernels.loss import softmax
from ecb_dask.kernels.votes import evidence
from ecb_dask.models.assessment import Assessment
from ecb_dask.models.ecb import ECBModel
from ecb_dask.models.prediction import Prediction
from ecb_dask.models.scorers import RBFNetwork
from ecb_dask.models.space import Space
from ecb_dask.models.stored import stored

# The opinions that are blended. The last two read a row's votes, and the others only its features.
OPINIONS = ("trusted", "names", "student", "corrected student", "sources", "corrected sources")
FROM_FEATURES = 4
LEAST_PROBABILITY = 1e-3  # so that no one opinion can rule a class out


@stored("sources")
class Sources:
    """The sources' legends, and how good each is. A word is one value in one source's legend."""

    names: tuple[str, ...]
    of_words: Array  # each word's place in `names`
    words: Array
    classes: Array  # the class that each word stands for, or -1 if that is not known
    coverage: Array
    accuracy: Array  # estimated, on the rows where the source speaks; NaN without trusted labels
    agreement: Array  # with the answers, on the same rows
    n_trusted: Array  # the trusted labels that it was checked against


@stored("student-basis")
class Basis:
    """The features that the students are linear in: a row's point, and Gaussians around some points."""

    space: Space
    centres: Array
    gamma: float

    def outputs(self, points: Array, weights: Array) -> Array:
        """Return the points' scores. `weights` has a row for each axis, then each centre, then the bias."""
        n_axes, gammas = points.shape[1], np.full(len(self.centres), self.gamma, np.float32)
        network = RBFNetwork("points", self.centres, gammas, weights[n_axes:-1], weights[-1])
        return points @ weights[:n_axes] + network.outputs(points)


@stored("lessons")
class Lessons:
    """What was learnt from the weak labels. A part is None where there was nothing to learn it from."""

    names: Array | None = None  # the weights of the student of the prototypes
    student: Array | None = None  # those of the student of the sources
    student_confusions: Array | None = None  # P(class | the student's answer) / P(class), by trusted labels
    ratios: Array | None = None  # P(class | word) / P(class), by expectation maximisation
    counted_ratios: Array | None = None  # the same, by trusted labels

    def opinions(
        self,
        core: Array,
        known: Array,
        names: Array | None,
        student: Array | None,
        votes: Matrix,
        sources: Array,
    ) -> list[Array | None]:
        """Return log scores in the order of `OPINIONS`, from the three models' probabilities.

        `core` is 0 outside the classes that are `known` to it, and the students give the others' share.
        """
        students = [proba for proba in (names, student) if proba is not None]
        if students and not known.all():
            unknown = np.mean(students, axis=0) * ~known
            core = core * (1 - unknown.sum(axis=1, keepdims=True)) + unknown
        found = [
            None if proba is None else np.log(proba + LEAST_PROBABILITY) for proba in (core, names, student)
        ]
        found.append(None if self.student_confusions is None else np.log(student @ self.student_confusions))
        return found + self.evidence(votes, sources)

    def evidence(self, votes: Matrix, sources: Array) -> list[Array | None]:
        """Return the last two opinions, which are those that come from the votes."""
        tables = [ratios for ratios in (self.ratios, self.counted_ratios) if ratios is not None]
        found = np.hsplit(evidence(votes, sources, np.hstack(tables)), len(tables)) if tables else []
        return [*found, None, None][:2]


@stored("blend-of-opinions")
class OpinionWeights:
    weights: Array  # of each of the `OPINIONS`: first where no source speaks, and then elsewhere
    offsets: Array  # of each class

    def scores(self, opinions: list[Array | None], votes: Matrix) -> Array:
        spoken = np.diff(votes.indptr)[:, None] > 0
        scores = np.tile(self.offsets, (len(spoken), 1))
        for weights, opinion in zip(self.weights.T, opinions, strict=True):
            if opinion is not None:
                scores += np.where(spoken, weights[1], weights[0]) * opinion
        return scores


@stored("weak")
class WeakModel:
    """A model whose probabilities are the softmax of a weighted sum of the `OPINIONS`."""

    core: ECBModel  # of the trusted labels; or, with under two classes of them, of the surest weak ones
    known: Array  # for each class, whether `core` has it
    basis: Basis
    lessons: Lessons
    blend: OpinionWeights
    sources: Sources
    assessment: Assessment
    taught_rows: Array  # that the student of the sources learnt from, in order
    held_out: Array  # its probabilities for each of those, without that row's own votes

    @property
    def space(self) -> Space:
        return self.core.space

    @property
    def landmarks(self) -> Any:
        return self.core.landmarks

    @property
    def novelty(self) -> Any:
        return self.core.novelty

    @property
    def history(self) -> Any:
        return self.core.history

    def evidence(self, votes: Matrix) -> Array:
        """Return the part of the scores that comes from the sources' votes."""
        scores = np.zeros((votes.shape[0], len(self.known)), np.float32)
        opinions = self.lessons.evidence(votes, self.sources.of_words)
        for weight, opinion in zip(self.blend.weights[1, FROM_FEATURES:], opinions, strict=True):
            if opinion is not None:
                scores += weight * opinion
        return scores

    def predict(self, block: Matrix, first_row: int = 0) -> Prediction:
        """Answer for rows that come without the sources."""
        return self.revise(self.core.predict(block, first_row), block, first_row)

    def revise(
        self, core: Prediction, block: Matrix, first_row: int, votes: Matrix = None, fitted: bool = False
    ) -> Prediction:
        """Add the other opinions to the core's. A row that it cannot answer stays without an answer.

        If these are the `fitted` rows, the student has seen some of their votes, which must not count twice.
        """
        n_rows, n_classes = block.shape[0], len(self.known)
        if votes is None:
            votes = sp.csr_array((n_rows, len(self.sources.words)), dtype=np.float32)
        proba = np.empty((n_rows, n_classes), np.float32)
        for tile in tiles(n_rows, n_classes * (1 + votes.nnz // n_rows), 2**17):
            points = self.basis.space.points(block[tile], first_row + tile.start)
            names, student = (
                None if weights is None else softmax(self.basis.outputs(points, weights))
                for weights in (self.lessons.names, self.lessons.student)
            )
            if fitted and student is not None:
                start = first_row + tile.start
                seen = slice(*np.searchsorted(self.taught_rows, [start, start + len(student)]))
                student[self.taught_rows[seen] - start] = self.held_out[seen]
            core_proba, tile_votes = widened(core.proba[tile], self.known), votes[tile]
            opinions = self.lessons.opinions(
                core_proba, self.known, names, student, tile_votes, self.sources.of_words
            )
            proba[tile] = softmax(self.blend.scores(opinions, tile_votes))
        proba[np.isnan(core.proba[:, 0])] = np.nan
        return core._replace(proba=proba)


def core_of(model: Any) -> Any:
    """Return the part of any model that was fitted to labels alone."""
    return model.core if isinstance(model, WeakModel) else model


def widened(proba: Array, known: Array) -> Array:
    """Widen the probabilities of the `known` classes to all classes. NaN and the other classes get 0."""
    wide = np.zeros((len(proba), len(known)), np.float32)
    wide[:, known] = np.fmax(proba, 0)
    return wide

"""Counts the rows that an audit speaks for, which are those that the model answered."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ecb_dask.blocks import Executor, Lazy, task, tree_reduce
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.models.labels import Labels
from ecb_dask.models.prediction import NO_ANSWER

FITTED = -2  # in place of the answer for a row whose label was given

# The least confidence of each level. They are even in the odds, since good answers crowd together near 1.
LEVELS = np.unique(np.append(0, expit(np.linspace(-5, 16, 512))).astype(np.float32))


class Answers(NamedTuple):
    """Some rows, each with its class's code (or `NO_ANSWER` or `FITTED`) and its position in `LEVELS`."""

    rows: Array
    codes: Array
    levels: Array

    @classmethod
    def of(cls, first_row: int, codes: Array, confidence: Array, fitted: Array) -> "Answers":
        rows = first_row + np.arange(len(codes))
        levels = np.searchsorted(LEVELS, np.nan_to_num(confidence), "right") - 1
        return cls(rows, np.where(np.isin(rows, fitted), FITTED, codes), levels)

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def subset(self, chosen: Array) -> "Answers":
        return Answers(*(column[chosen] for column in self))


@dataclass(frozen=True)
class Population:
    """The answered rows, counted by answer and level of confidence."""

    counts: Array  # (classes, levels); fitted rows are not among them
    n_unanswered: int
    digest: int  # of every row's answer and level, however the rows are cut into parts

    @classmethod
    def of(cls, answers: Answers, n_classes: int) -> "Population":
        answered = answers.subset(answers.codes >= 0)
        cells = answered.codes.astype(np.int64) * len(LEVELS) + answered.levels
        counts = np.bincount(cells, minlength=n_classes * len(LEVELS)).reshape(n_classes, -1)
        marks = keyed_integers(0, "answers", answered.rows * counts.size + cells) % 2**32
        return cls(counts, int(np.sum(answers.codes == NO_ANSWER)), int(marks.sum()) % 2**32)

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def class_sizes(self) -> Array:
        return self.counts.sum(axis=1)


@dataclass(frozen=True, eq=False)
class Result:
    """A fit's answers for all rows, from a run folder or a fitted estimator."""

    parts: Sequence[Lazy]  # the `Answers` of rows `bounds[i]:bounds[i + 1]`
    bounds: Array
    labels: Labels  # those that were fitted
    executor: Executor

    @cached_property
    def population(self) -> Population:
        counted = [task("audit", Population.of, part, self.labels.n_classes) for part in self.parts]
        return self.executor.compute([tree_reduce("audit", _added, counted)], watch=counted)[0]

    def codes_at(self, rows: Array) -> Array:
        """Return the answers' codes for some distinct rows, in any order."""
        order = np.argsort(rows)
        pieces = np.split(rows[order], np.searchsorted(rows[order], self.bounds[1:-1]))
        wanted = [(part, piece) for part, piece in zip(self.parts, pieces, strict=True) if len(piece)]
        found = self.executor.compute([task("audit", _codes_at, *pair) for pair in wanted])
        return np.concatenate([np.empty(0, np.int64), *found])[np.argsort(order)]


def _codes_at(answers: Answers, rows: Array) -> Array:
    return answers.codes[rows - answers.rows[0]]


def _added(parts: list[Population]) -> Population:
    return Population(
        np.sum([part.counts for part in parts], axis=0),
        sum(part.n_unanswered for part in parts),
        sum(part.digest for part in parts) % 2**32,
    )

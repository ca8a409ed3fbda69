"""Chooses the rows of an audit. To score one, the draw that its table names is made again (`tags.py`)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ecb_dask.blocks import share, task, tree_reduce
from ecb_dask.kernels.arrays import Array
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.review.audit.population import Answers, Population, Result

EVEN_SHARE = 0.1  # of the sample is shared equally among the answers, so that rare ones are seen
BAND_ROWS = 6  # about so many are drawn from each band of confidence


@dataclass(frozen=True)
class Sample:
    """The drawn rows, in random order. Each stands for `weights` rows of its stratum."""

    answers: Answers
    strata: Array
    weights: Array


@dataclass(frozen=True)
class Design:
    """A plan to draw `takes[h]` of the `sizes[h]` rows in each stratum h, at random."""

    strata: Array  # (classes, levels)
    sizes: Array
    takes: Array
    digest: int

    @classmethod
    def plan(cls, population: Population, n: int, stratified: bool) -> "Design":
        """Plan a draw of `n` rows: stratified by answer and confidence, or else uniform."""
        counts, n = population.counts, min(n, population.size)
        strata = np.zeros(counts.shape, np.int32)
        if not stratified:
            return cls(strata, np.array([population.size]), np.array([n]), population.digest)
        sizes, takes = list[int](), list[int]()
        for members, take in _answer_groups(population.class_sizes, n):
            bands, band_sizes = _bands(counts[members].sum(axis=0), max(take // BAND_ROWS, 1))
            strata[members] = len(sizes) + bands
            sizes.extend(band_sizes)
            takes.extend(_apportion(take, band_sizes, band_sizes))
        return cls(strata, np.array(sizes), np.array(takes), population.digest)

    def draw(self, result: Result, seed: int) -> Sample:
        """Draw the rows from a result, in one pass over its answers."""
        design = share(self)
        firsts = [task("audit", _first_of_strata, design, seed, [part]) for part in result.parts]
        drawn = tree_reduce("audit", partial(_first_of_strata, self, seed), firsts)
        return self.sample(result.executor.compute([drawn], watch=firsts)[0], seed)

    def sample(self, answers: Answers, seed: int) -> Sample:
        """Draw the rows from answers that are in memory."""
        drawn = _first_of_strata(self, seed, [answers])
        # In the order of the draw's own keys, the rare answers would come last.
        drawn = drawn.subset(np.argsort(keyed_integers(seed, "audit order", drawn.rows)))
        strata = self.strata[drawn.codes, drawn.levels]
        return Sample(drawn, strata, (self.sizes / self.takes)[strata])


def _first_of_strata(design: Design, seed: int, parts: list[Answers]) -> Answers:
    """Keep the first rows of each stratum, in a random order that is fixed for each row.

    So the parts can be joined in any grouping with the same result.
    """
    answers = Answers.joined(parts)
    answers = answers.subset(answers.codes >= 0)
    strata = design.strata[answers.codes, answers.levels]
    # Each result has its own order: once an audit's rows are fitted, those next in its order are not random.
    keys = keyed_integers(seed, f"audit of {design.digest}", answers.rows)
    order = np.lexsort((keys, strata))
    ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    return answers.subset(order[ranks < design.takes[strata[order]]])


def _answer_groups(sizes: Array, n: int) -> list[tuple[Array, int]]:
    """Return groups of classes, and how many rows to draw from each.

    A class is a group of its own, except that those that are due fewer than two rows share one.
    """
    present = np.flatnonzero(sizes)
    due = n * ((1 - EVEN_SHARE) * sizes / sizes.sum() + EVEN_SHARE / len(present))
    groups = [np.array([code]) for code in present if due[code] >= 2]
    if len(rest := present[due[present] < 2]):
        groups.append(rest)
    dues, most = (np.array([values[group].sum() for group in groups]) for values in (due, sizes))
    return list(zip(groups, _apportion(n, dues, most).tolist(), strict=True))


def _bands(counts: Array, n_bands: int) -> tuple[Array, Array]:
    """Cut the levels of confidence into bands of like size; return each level's band, and the sizes."""
    middles = 2 * np.cumsum(counts) - counts
    bands = middles * n_bands // (2 * counts.sum())
    used = np.unique(bands[counts > 0])
    bands = np.searchsorted(used, bands).clip(max=len(used) - 1)
    return bands, np.bincount(bands, counts).astype(np.int64)


def _apportion(n: int, shares: Array, most: Array) -> Array:
    """Share out `n` as whole numbers from 1 to `most`, by Sainte-Laguë's method."""
    takes = np.ones(len(shares), np.int64)
    for _ in range(n - len(takes)):
        takes[np.where(takes < most, shares / (takes + 0.5), -1).argmax()] += 1
    return takes

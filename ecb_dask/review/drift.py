"""Tests on a sample whether new rows differ from the fitted ones."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy
from scipy.stats import binom, hypergeom

from ecb_dask.blocks import Lazy, Rows, task
from ecb_dask.errors import InputError
from ecb_dask.inference.finish import as_new
from ecb_dask.io.values import some
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.cells import missing_cells
from ecb_dask.kernels.draws import generator, sample_members
from ecb_dask.models.prediction import NOVEL, Prediction
from ecb_dask.models.space import Scaling
from ecb_dask.models.usual import MEDIAN, UsualRows
from ecb_dask.review.changed_sources import changed_sources

SAMPLE_ROWS = 3000
FAIR_BLOCKS = 64  # evenly spread, they stand for all rows even of sorted data
CHANCE = 0.003  # how often each of the two tests may raise a false alarm
SHUFFLES = 1000
LEAST_ROWS = 50  # a handful of rows is seldom meant as a fair sample of anything
FEW_ROWS, SURELY_NOVEL = 10, 0.95
LEAST_MOVE, STANDARD_ERRORS = 0.2, 4.5  # for a column's mean; the first is in standard deviations
MOST_COLUMNS = 5
MOST_LOST = 0.02  # of the variance, to cells that the fitted rows had and the new ones lack


class Drift(NamedTuple):
    """How some rows differ from the fitted ones. The shares are of the rows that have an answer."""

    novel_share: float
    mostly_novel: bool = False
    more_novel: bool = False  # more rows are far from the fitted ones than chance explains
    moved: bool = False  # the rows are spread over the fitted data in other proportions
    columns: tuple[tuple[str, float], ...] = ()  # those whose mean moved most, in standard deviations
    added_error: float = 0.0  # the estimated error, less the mean doubt of the answers
    sources: tuple[str, ...] = ()  # of weak labels, whose words no longer mean what they did
    emptied: tuple[str, ...] = ()  # columns that lack far more cells than in the fit

    @property
    def differs(self) -> bool:
        return self.mostly_novel or self.more_novel or self.moved or bool(self.sources or self.emptied)

    def warning(self) -> str | None:
        """Return what to tell the user, or None if the rows do not differ."""
        if not self.differs:
            return None
        names = [name for name, _ in self.columns]
        columns = f" The columns that moved most are {some(names)}." if names else ""
        if self.emptied:
            return (
                f"These rows lack far more cells than the fitted ones, in {some(self.emptied)}, so the "
                "estimated error does not hold for them; fill those columns in, or fit without them."
            )
        if self.mostly_novel:
            return (
                f"Most rows are novel ({self.novel_share:.0%}), far from anything that a label reaches; "
                f"check that they have the units, scale and basis of the fitted data, or label some.{columns}"
            )
        if self.sources:
            return (
                f"The weak labels of {some(self.sources)} contradict the features far more than in the fit, "
                "so the answers may be wrong; check that their values mean the same, or leave them out."
            )
        how = (
            f"{self.novel_share:.0%} of them are novel, as rows of a new class would be"
            if self.more_novel
            else "some kinds of row have become more common, which may be a new class beside a known one"
        )
        return (
            f"These rows differ from the fitted ones beyond chance: {how}.{columns} The fit's estimated "
            "error does not hold for them; label some with `suggest`, or measure the error with an audit."
        )


def sample_of(rows: Rows, most_blocks: int | None = None) -> tuple[Array, Lazy, bool]:
    """Return the numbers of some rows, those rows, and whether enough blocks gave them to be uniform."""
    n_blocks = len(rows.bounds) - 1
    step = -(-n_blocks // (most_blocks or n_blocks))
    numbers = sample_members(0, "drift", rows.n_rows, step * SAMPLE_ROWS)[1]
    numbers = numbers[(np.searchsorted(rows.bounds, numbers, "right") - 1) % step == 0]
    return numbers, rows.take("drift", numbers), step == 1 or n_blocks // step >= FAIR_BLOCKS


def find_drift(rows: Rows, model: Any, most_blocks: int | None = None) -> Lazy:
    return drift_of_sample(rows, model, *sample_of(rows, most_blocks))


def drift_of_sample(rows: Rows, model: Any, numbers: Array, sample: Lazy, uniform: bool) -> Lazy:
    """Return the lazy `Drift` of the rows that `sample_of` gave."""
    votes = rows.weak and rows.weak.take(numbers, rows.bounds)
    return task("drift", compare, model, sample, votes, uniform)


def compare(model: Any, sample: Matrix, votes: Matrix | None, uniform: bool) -> Drift:
    """Test the share of the rows that are far out, where the rows lie, and any sources' `votes`.

    A sample that is not `uniform` may have whole stretches of sorted data, so where it lies is not tested.
    """
    try:
        prediction = as_new(plain := model.predict(sample), sample, model)
    except InputError:  # The answers themselves raise this, and name the right row.
        return Drift(0)
    if not (answered := ~np.isnan(prediction.novelty)).any():
        return Drift(0)
    novelty, confidence = prediction.novelty[answered], prediction.proba[answered].max(axis=1)
    share = float(np.mean(novelty > NOVEL))
    found = Drift(
        share, share > 0.5 and len(novelty) >= FEW_ROWS, sources=changed_sources(model, sample, votes)
    )
    if (usual := model.novelty.usual) is None:
        return found

    features = model.space.scaling.features(sample)[0][answered]
    n_rows, n_held_out = len(novelty), int(usual.cell_counts.sum())
    unusual = usual.novelty(features)
    n_far = int(np.sum(unusual > NOVEL))
    # Fisher's exact test. The limit is a held-out row's own score, so that row counts as far too.
    p_far = hypergeom.sf(n_far - 1, n_rows + n_held_out, n_far + usual.n_novel + 1, n_rows)
    counts = usual.count_cells(features)
    moved = uniform and n_rows >= LEAST_ROWS and _p_of_same_shares(usual.cell_counts, counts) < CHANCE
    # The rows beyond the usual number, past the limit or past the median, are taken to be of no known class.
    excess = n_far - n_rows * usual.n_novel // n_held_out, 2 * int(np.sum(unusual > MEDIAN)) - n_rows
    right = plain.proba[answered].max(axis=1)
    right[np.argsort(-unusual)[: max(excess) if p_far < CHANCE else 0]] = 0
    return found._replace(
        added_error=float(confidence.mean() - right.mean()),
        more_novel=bool(p_far < CHANCE),
        moved=bool(moved),
        columns=_moved_columns(features, usual, model.space.scaling.names),
        emptied=_emptied_columns(sample[answered], usual, model.space.scaling),
    )


def warning_for_few(prediction: Prediction) -> str | None:
    """Return a warning if most of a very few rows are surely novel. Some usual rows are slightly so."""
    share = float(np.mean(prediction.novelty > SURELY_NOVEL))
    return Drift(share, share > 0.5).warning()


def _p_of_same_shares(fitted: Array, new: Array) -> float:
    """Return the p of a G-test, found by shuffling the two samples, since many counts are small."""
    both = fitted + new
    shuffled = generator(0, "drift").multivariate_hypergeometric(both, new.sum(), SHUFFLES)
    tables = np.vstack([new, shuffled])
    g = (xlogy(tables, tables) + xlogy(both - tables, both - tables)).sum(axis=1)
    return float(np.mean(g >= g[0] - 1e-9))


def _moved_columns(
    features: Matrix, usual: UsualRows, names: tuple[str, ...] | None
) -> tuple[tuple[str, float], ...]:
    # Without a common floor, a single count of a very rare gene or word would come first.
    spreads = np.sqrt(usual.variances + 0.1 * usual.variances.mean() + 1e-30)
    moves = (features.mean(axis=0, dtype=np.float64) - usual.mean) / spreads
    by_chance = STANDARD_ERRORS * np.sqrt(1 / features.shape[0] + 1 / usual.cell_counts.sum())
    most = np.argsort(-np.abs(moves), kind="stable")[:MOST_COLUMNS]
    most = most[np.abs(moves[most]) > max(LEAST_MOVE, by_chance)]
    return tuple((_name(i, names), float(moves[i])) for i in most)


def _emptied_columns(sample: Matrix, usual: UsualRows, scaling: Scaling) -> tuple[str, ...]:
    """Name the columns whose missing cells have grown beyond chance, if much of the variance is lost so."""
    n_rows, coverage = sample.shape[0], scaling.coverage
    counts = np.bincount(missing_cells(sample)[1], minlength=sample.shape[1])
    before = (
        (coverage.n_missing + 1) / (coverage.n_rows + 2) if coverage and coverage.n_rows else 1 / SAMPLE_ROWS
    )
    grown = binom.sf(counts - 1, n_rows, before) < CHANCE / len(counts)
    lost = grown * (counts / n_rows - before) * usual.variances
    if n_rows < FEW_ROWS or lost.sum() <= MOST_LOST * usual.variances.sum():
        return ()
    return tuple(_name(i, scaling.names) for i in np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)])


def _name(column: int, names: tuple[str, ...] | None) -> str:
    return names[column] if names else f"column {column}"


def moved_classes(fitted: Array, new: Array) -> Array:
    """Return the classes whose share has clearly changed between two counts, the most changed first."""
    n_fitted, n_new = max(fitted.sum(), 1), max(new.sum(), 1)
    both, moves = (fitted + new) / (n_fitted + n_new), np.abs(new / n_new - fitted / n_fitted)
    by_chance = STANDARD_ERRORS * np.sqrt(both * (1 - both) * (1 / n_fitted + 1 / n_new))
    order = np.argsort(-moves, kind="stable")
    return order[(moves > np.maximum(by_chance, np.clip(LEAST_MOVE * both, 0.01, 0.05)))[order]]

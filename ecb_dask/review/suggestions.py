"""Chooses the rows that are most worth labelling next."""

import heapq
from math import ceil
from typing import NamedTuple

import numpy as np

from ecb_dask.blocks import Executor, Rows, single_thread
from ecb_dask.kernels.arrays import TILE_VALUES, Array, margins, squared_norms, stochastic_rows, tile_products
from ecb_dask.kernels.distances import nearest
from ecb_dask.kernels.draws import keyed_integers
from ecb_dask.kernels.graphs import gaussian_weights
from ecb_dask.models.labels import Labels
from ecb_dask.review.disagreement import with_disagreement
from ecb_dask.review.regions import Region, novel_regions
from ecb_dask.review.stratified import Reference, StratifiedSample, draw_stratified

CANDIDATE_ROWS = 4000
LINKS = 11  # a row and its 10 neighbours
SMOOTHING_STEPS = 3
SMALL_REGION = 0.01  # of the rows
EXPLORING = 4  # one pick in so many
LEAST_DOUBT = 0.01  # so that suggestions stay spread out where the model is sure of everything
UNSURE = 0.5  # the doubt from which a row's reason names two classes


class Suggestions(NamedTuple):
    """Rows to label, the most useful first, with a reason for each.

    There are fewer than were asked for only if no unlabelled row is left.
    """

    rows: Array
    reasons: list[str]


def suggest(
    rows: Rows, reference: Reference, labels: Labels | None, n: int, executor: Executor, seed: int
) -> Suggestions:
    """Choose `n` rows: typical ones of regions with few labels or none, and then ones that are in doubt."""
    sample = draw_stratified(rows, reference, labels, max(CANDIDATE_ROWS, 2 * n), executor, seed)
    return choose(with_disagreement(sample, rows, reference.model, executor), labels, n)


def choose(sample: StratifiedSample, labels: Labels | None, n: int) -> Suggestions:
    """Choose `n` rows to label from a sample, as `suggest` does from all rows."""
    if sample.labelled.all():
        return Suggestions(np.empty(0, np.int64), [])
    with single_thread():
        regions = novel_regions(sample)
        first = _regions_to_suggest(regions, sample.weights.sum(), n)
        chosen, points = [region.typical for region in first], _smoothed_points(sample.points)
        doubt = _doubt(sample, regions)
        # A model can be sure of rows whose class it has never seen, so some picks ignore how sure it is.
        chosen = _cover(points, sample, np.sign(doubt), chosen, max(n // EXPLORING, len(chosen)))
        chosen = _cover(points, sample, doubt, chosen, n)
        return Suggestions(sample.rows[chosen], _reasons(sample, points, chosen, first, labels))


def suggest_at_random(
    rows: Rows, reference: Reference, labels: Labels | None, n: int, executor: Executor, seed: int
) -> Suggestions:
    """Draw a uniform sample of the unlabelled rows that have an answer, in random order."""
    sample = draw_stratified(rows, reference, labels, n, executor, seed, uniform=True)
    drawn = sample.rows[~sample.labelled]
    drawn = drawn[np.argsort(keyed_integers(seed, "audit", drawn))]
    return Suggestions(drawn, ["drawn at random"] * len(drawn))


def _regions_to_suggest(regions: list[Region], n_rows: float, n: int) -> list[Region]:
    """Choose the unreached regions that get a suggestion each.

    They get up to half of the `n`. Small ones, of which some data has dozens, get only a tenth.
    """
    unreached = [region for region in regions if not region.has_label]
    n_large = sum(region.size >= SMALL_REGION * n_rows for region in unreached)
    return unreached[: min(n_large + ceil(n / 10), ceil(n / 2))]


def _margin_doubt(proba: Array) -> Array:
    """Return 1 where the two likeliest classes tie, falling to 0 where one is certain."""
    return 1 - margins(proba)


def _doubt(sample: StratifiedSample, regions: list[Region]) -> Array:
    doubt = _margin_doubt(sample.proba) if sample.proba.size else np.ones(len(sample.rows))
    # Far from every label the model's own doubt means little: a group is worth a look, a lone row is not.
    doubt = np.where(sample.apart, 0, np.maximum(doubt, LEAST_DOUBT))
    for region in regions:
        doubt[region.members] = np.maximum(doubt[region.members], UNSURE)
    return doubt**2


def _smoothed_points(points: Array) -> Array:
    """Average each point with its neighbours, which draws clusters together and leaves the gaps."""
    points = points.astype(np.float64)
    graph = gaussian_weights(*nearest(points, points, min(LINKS, len(points))), len(points))
    walk = stochastic_rows(graph + graph.T)
    for _ in range(SMOOTHING_STEPS):
        points = walk @ points
    return points


def _cover(points: Array, sample: StratifiedSample, doubt: Array, chosen: list[int], n: int) -> list[int]:
    """Add rows to `chosen` until there are `n`, each time the one that gains most.

    A row gains, from every row that it brings nearer to a label, that row's doubt times the share of the
    squared distance that it saves. An outlier is near few rows, and a chosen row's neighbour saves little.
    """
    if len(chosen) == n:
        return chosen
    given = points[sample.labelled]
    if len(given):
        start = nearest(points, given, 1)[1][:, 0]
    else:
        start = squared_norms(points - points.mean(axis=0)) + points.var(axis=0).sum()
    start += 1e-9 * points.var(axis=0).sum() + 1e-30
    need, norms = sample.weights * doubt / start, squared_norms(points)
    # One product gives each gap less the squared distance to a candidate.
    left = np.column_stack([points, -norms, np.ones(len(points))])
    right = np.vstack([2 * points.T, np.ones(len(points)), start - norms])

    def gains(candidates: slice) -> Array:
        parts = tile_products(left[candidates], right, TILE_VALUES)
        return doubt[candidates] * np.concatenate(
            [np.maximum(savings, 0, out=savings) @ need for _, savings in parts]
        )

    def close_gaps(row: int) -> None:
        np.minimum(right[-1], squared_norms(points - points[row]) - norms, out=right[-1])

    for row in chosen:
        close_gaps(row)
    first_gains = gains(slice(None))
    queue = [(-first_gains[row], row) for row in np.setdiff1d(np.flatnonzero(~sample.labelled), chosen)]
    heapq.heapify(queue)
    # Gains only shrink, so a row that still leads once its own is brought up to date is the best.
    while queue and len(chosen) < n:
        row = heapq.heappop(queue)[1]
        entry = -gains(slice(row, row + 1))[0], row
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            chosen = [*chosen, row]
            close_gaps(row)
    return chosen


def _reasons(
    sample: StratifiedSample, points: Array, chosen: list[int], regions: list[Region], labels: Labels | None
) -> list[str]:
    owners = nearest(points, np.vstack([points[chosen], points[sample.labelled]]), 1)[0][:, 0]
    sizes = np.bincount(owners, sample.weights, len(chosen))
    reasons = [f"no label reaches its region of {_about(region.size)}" for region in regions]
    for place in range(len(regions), len(chosen)):
        proba, reason = sample.proba[[chosen[place]]], f"stands for {_about(sizes[place])}"
        if labels is not None and _margin_doubt(proba)[0] >= UNSURE:
            second, best = labels.classes[np.argsort(proba[0])[-2:]]
            reason = f"unsure between {best} and {second}; {reason}"
        elif labels is not None:
            reason += " with no nearer label"
        reasons.append(reason)
    return reasons


def _about(size: float) -> str:
    return f"about {float(f'{size:.2g}'):,.0f} rows" if size >= 1.5 else "1 row"

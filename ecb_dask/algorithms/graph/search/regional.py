"""Rows go to overlapping regions, each of which one task searches; the answers return to their blocks."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from ecb_dask.algorithms.graph.search.blockwise import row_numbers
from ecb_dask.algorithms.graph.search.index import TRIAL_QUERIES, Index, Search
from ecb_dask.blocks import Executor, Lazy, Rows, share, task, tree_reduce
from ecb_dask.blocks.shuffle import Records, join, shuffle
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.draws import generator, keyed_integers, sample_members
from ecb_dask.kernels.neighbors import (
    Exhaustive,
    Neighbors,
    assured_recall,
    closest,
    pair_distances,
    spare_copies,
)
from ecb_dask.kernels.spill_tree import SpillTree, grow_spill_tree

OVERLAPS = (1.25, 1.5, 2, 3, 4, 6, 8)  # regions that a row is sent to, on average
TRIAL_NEIGHBORS = 16  # of each query's k, evenly spaced
SAMPLE_A_REGION = 512
MIN_SAMPLE_A_REGION = 8


@dataclass(frozen=True)
class Plan:
    """A division into regions."""

    tree: SpillTree
    recall: float  # the share of a row's true neighbours that its home region holds


def plan_regions(
    rows: Rows, search: Search, capacity: int, executor: Executor, most_overlap: float = OVERLAPS[-1]
) -> Plan | None:
    """Plan regions with the least overlap that keeps most true neighbours together.

    It reads the rows three times. There is no plan if one task's sample is too small for so many regions.
    """
    size = min(capacity, int(SAMPLE_A_REGION * OVERLAPS[-1] * rows.n_rows / capacity))
    counts = [ceil(overlap * rows.n_rows / capacity) for overlap in OVERLAPS if overlap <= most_overlap]
    counts = [count for count in counts if count * MIN_SAMPLE_A_REGION <= size]
    if not counts:
        return None
    drawn = rows.map("regions", _draw, rows.n_rows, size, search)
    [sample] = executor.persist([tree_reduce("regions", join, drawn)])

    queries = task("regions", _trial_queries, sample, search.seed)
    lists = rows.map("regions", _nearest_in_block, queries, search.k)
    [(truth, _)] = executor.compute([tree_reduce("regions", partial(closest, k=search.k), lists)])

    truth = truth[:, sample_members(search.seed, "ranks", search.k, TRIAL_NEIGHBORS)[1]]
    needed, pairs = np.unique(truth, return_inverse=True)
    neighbors = task("regions", _take, rows.take("regions", needed), pairs.ravel())
    plan = task("regions", _least_overlap, sample, queries, neighbors, counts, capacity / rows.n_rows, search)
    return executor.compute([plan])[0]


def search_regions(rows: Rows, search: Search, plan: Plan) -> list[Lazy]:
    # The search inside a region may miss only what the borders have left of the allowance.
    inside = replace(search, recall=search.recall / max(plan.recall, _recall_at_borders(search)))
    regions = shuffle("route", rows.map("route", _route, plan.tree, search, rows.n_rows), plan.tree.n_regions)
    bounds = share(rows.bounds)
    answers = [task("neighbours", _search_region, region, inside, bounds) for region in regions]
    return [task("neighbours", _in_order, part) for part in shuffle("return", answers, len(rows.bounds) - 1)]


def route_rows(points: Matrix, numbers: Array, tree: SpillTree, search: Search) -> tuple[Array, Array, Array]:
    """Return, for each copy of a row, its region, its place among `points`, and whether that is its home."""
    lots = keyed_integers(search.seed, "lots", numbers) / 2**63
    return tree.route(points, lots, spare_copies(points, search.k + 1))


def _recall_at_borders(search: Search) -> float:
    return 1 - (1 - search.recall) / 2


def _draw(block: Matrix, start: int, n_rows: int, size: int, search: Search) -> Records:
    """Return a block's part of the sample: row numbers, rows, and which of them are spare."""
    block = block.astype(np.float32, copy=False)
    numbers = sample_members(search.seed, "regions", n_rows, size, start, start + block.shape[0])[1]
    return numbers, block[numbers - start], spare_copies(block, search.k + 1)[numbers - start]


def _trial_queries(sample: Records, seed: int) -> Records:
    chosen = sample_members(seed, "trial", len(sample[0]), TRIAL_QUERIES)[1]
    return tuple(column[chosen] for column in sample)


def _take(points: Matrix, rows: Array) -> Matrix:
    return points[rows].astype(np.float32)


def _nearest_in_block(block: Matrix, start: int, trial: Records, k: int) -> Neighbors:
    block, (query_rows, queries, _) = block.astype(np.float32, copy=False), trial
    found = Exhaustive(block, min(k + 1, block.shape[0])).query(queries)
    distances = pair_distances(queries, block, found)
    return closest([(found.astype(np.int64) + start, distances)], k, without=query_rows)


def _least_overlap(
    sample: Records, trial: Records, neighbors: Matrix, counts: list[int], portion: float, search: Search
) -> Plan:
    """Try each of the `counts` of regions, and return the first plan with enough recall, or else the last.

    `neighbors` has equally many rows for each trial query. A region takes `portion` of all rows.
    """
    (_, points, spare), (_, queries, _) = sample, trial
    rng = generator(search.seed, "regions")
    lots = rng.random(queries.shape[0])
    asker = np.arange(len(lots)).repeat(neighbors.shape[0] // len(lots))
    for count in counts:
        tree = grow_spill_tree(points, spare, count, portion, rng)
        regions, rows, _ = tree.route(queries, lots, np.ones(len(lots), bool))
        homes = regions[np.argsort(rows)]
        # A neighbour draws its query's lot: of identical rows, any that is in the region will do.
        regions, rows, _ = tree.route(neighbors, lots[asker], np.zeros(len(asker), bool))
        hits = np.bincount(rows[regions == homes[asker[rows]]], minlength=len(asker))
        plan = Plan(tree, assured_recall(hits.reshape(len(lots), -1)))
        if plan.recall >= _recall_at_borders(search):
            break
    return plan


def _route(block: Matrix, start: int, tree: SpillTree, search: Search, n_rows: int) -> Records:
    block, numbers = block.astype(np.float32, copy=False), row_numbers(start, block.shape[0], n_rows)
    regions, rows, at_home = route_rows(block, numbers, tree, search)
    return regions, numbers[rows], at_home, block[rows]


def _search_region(region: Records, search: Search, bounds: Array) -> Records:
    _, numbers, at_home, points = region
    home = np.flatnonzero(at_home)
    found, distances = closest([Index(points, search).neighbors(points[home], home)], search.k, without=home)
    blocks = np.searchsorted(bounds, numbers[home], "right").astype(np.int32) - 1
    return blocks, numbers[home], numbers[found], distances


def _in_order(answers: Records) -> Neighbors:
    _, numbers, indices, distances = answers
    order = np.argsort(numbers)
    return indices[order], distances[order]

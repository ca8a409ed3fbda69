"""The search among as many rows as one task may hold, by whichever method is cheapest for them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from ecb_dask.algorithms.graph.search.descent import descend, descent_seconds
from ecb_dask.kernels.arrays import Array, Matrix
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.inverted_lists import InvertedLists
from ecb_dask.kernels.neighbors import Exhaustive, Neighbors, assured_recall, pair_distances, spare_copies

FEW_ROWS = 2**11
FEW_FEATURES = 4
TRIAL_QUERIES = 256

# Seconds on one core. Only their ratios to those in descent.py matter.
DENSE_PAIR, DENSE_TERM = 0.6e-9, 0.03e-9
SPARSE_PAIR, SPARSE_TERM = 8e-9, 3e-9


@dataclass
class Search:
    """The settings of a search for each row's k nearest others."""

    k: int
    method: str = "auto"
    recall: float = 0.95  # the share of true neighbours to aim at
    effort: int | None = None  # recall is given up rather than compare a dense row with more others
    seed: int = 0
    total_rows: int = 0  # that share the cost of starting pynndescent; 0 rules it out

    def __post_init__(self) -> None:
        self.recall = 1 if self.method == "exact" else self.recall


class Index:
    """Finds k + 1 of `points` for a query, since one of them may be the query itself."""

    def __init__(self, points: Matrix, search: Search) -> None:
        self.points = points = points.astype(np.float32, copy=False)
        self.k = min(search.k + 1, points.shape[0])
        self.graph: Array | None = None
        self.finder: Exhaustive | InvertedLists | KDTree
        if search.method == "pynndescent":
            self.graph = descend(points, self.k, search.seed)
            return
        self.kept = np.flatnonzero(~spare_copies(points, self.k)).astype(np.int32)
        kept = points if len(self.kept) == points.shape[0] else points[self.kept]
        if len(self.kept) <= FEW_ROWS:
            self.finder = Exhaustive(kept, self.k)
        elif kept.shape[1] <= FEW_FEATURES and not sp.issparse(kept):
            self.finder = KDTree(kept, balanced_tree=False)
        else:
            self._prepare_products(kept, search)

    def __sizeof__(self) -> int:
        """Estimate the index's size, so that Dask knows when to spill it."""
        return 4 * self.points.data.nbytes if sp.issparse(self.points) else 2 * self.points.nbytes

    def neighbors(self, queries: Matrix, members: Array) -> Neighbors:
        """Return each query's neighbours and their distances, unsorted.

        A graph from pynndescent answers only for its own points, whose numbers are `members`.
        """
        queries = queries.astype(np.float32, copy=False)
        if self.graph is not None:
            found = self.graph[members]
        elif isinstance(self.finder, KDTree):
            found = self.kept[self.finder.query(queries, self.k)[1]]
        else:
            found = self.kept[self.finder.query(queries)]
        return found, pair_distances(queries, self.points, found)

    def _prepare_products(self, kept: Matrix, search: Search) -> None:
        (n, width), rng = kept.shape, generator(search.seed, "neighbours")
        self.finder = Exhaustive(kept, self.k) if sp.issparse(kept) else InvertedLists(kept, self.k, rng)
        if search.recall == 1:
            return
        trial = rng.choice(self.kept, TRIAL_QUERIES, replace=False)
        if isinstance(self.finder, InvertedLists):
            pairs = self.finder.calibrate(self.points[trial], search.recall, search.effort)
            seconds = pairs * (DENSE_PAIR + width * DENSE_TERM)
        else:
            terms = np.square(np.bincount(kept.indices), dtype=float).sum() / n
            seconds = n * SPARSE_PAIR + terms * SPARSE_TERM
        if search.total_rows and seconds > descent_seconds(kept, self.k, search.total_rows):
            self._try_descent(trial, search)

    def _try_descent(self, trial: Array, search: Search) -> None:
        """Build pynndescent's graph, and keep it if the trial queries reach the recall. It promises none."""
        queries = self.points[trial]
        truth = pair_distances(queries, self.points, Exhaustive(self.points, self.k).query(queries))
        graph = descend(self.points, self.k, search.seed)
        found = np.sort(pair_distances(queries, self.points, graph[trial]), axis=1)
        if assured_recall(found[:, 1:] <= truth.max(axis=1, keepdims=True)) >= search.recall:
            self.graph = graph

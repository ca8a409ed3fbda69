"""`nearest_neighbors` with default settings, against its peers.

    python -m benchmarks neighbors fashion --data FOLDER [--skip-slow]
    python -m benchmarks neighbors rings [--rows 5000000]
    python -m benchmarks neighbors descent [--rows 100000]

Recall is the share of the true neighbours of 1,000 random rows that were found; a tie counts.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import dask.array as da
import numpy as np
import scipy.sparse as sp
import zarr
from sklearn.metrics.pairwise import paired_euclidean_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import OneHotEncoder

from benchmarks.common.datasets import load
from benchmarks.common.measure import GB, Watch, in_new_process, table, timed
from benchmarks.common.peers import faiss_neighbors, principal_components, pynndescent_neighbors
from benchmarks.common.stores import WORKER_MEMORY, add_work_folder, rings_store
from ecb_dask import nearest_neighbors
from ecb_dask.cluster.connection import connect


class Truth:
    def __init__(self, X, k: int) -> None:
        self.X, self.k = X, k
        self.rows = np.sort(np.random.default_rng(0).choice(X.shape[0], 1000, replace=False))
        search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(X)
        self.radii = self._distances(search.kneighbors(X[self.rows], return_distance=False)).max(axis=1)

    def recall(self, indices) -> float:
        """`indices` may hold the row itself, and -1."""
        found = indices[self.rows]
        hits = (self._distances(found) <= self.radii[:, None]) & (found != self.rows[:, None]) & (found >= 0)
        return float(np.minimum(hits.sum(axis=1), self.k).mean() / self.k)

    def _distances(self, found: np.ndarray) -> np.ndarray:
        pairs = self.X[self.rows.repeat(found.shape[1])], self.X[found.ravel()]
        return paired_euclidean_distances(*pairs).reshape(found.shape)


def fashion(args: Namespace) -> None:
    """30 neighbours among 50 principal components, in memory; the best of three runs."""
    X, k = principal_components(load(args.data, "fashion").X[: args.rows]), 30
    truth = Truth(X, k)
    probes = next(p for p in range(1, len(X)) if truth.recall(faiss_neighbors(X, k, p)[0]) >= 0.95)
    calls = {
        "nearest_neighbors": timed(nearest_neighbors, X, k, repeats=3),
        f"faiss IVF, {probes} probes": timed(faiss_neighbors, X, k, probes, repeats=3),
    }
    if not args.skip_slow:
        calls["pynndescent, first call"] = timed(pynndescent_neighbors, X, k)
        calls["pynndescent, warm"] = timed(pynndescent_neighbors, X, k)
    ours = calls["nearest_neighbors"].seconds
    table(
        ["search", "recall", "seconds", "core-seconds", "× ours"],
        [(name, f"{truth.recall(c.value[0]):.3f}", *c[1:], c.seconds / ours) for name, c in calls.items()],
    )


def rings(args: Namespace) -> None:
    """From zarr to zarr on 2 workers of 1 GB."""
    store, k = rings_store(args.work, args.rows or 5_000_000), args.k
    X = zarr.open_array(store / "X.zarr", mode="r")

    def search() -> list[zarr.Array]:
        results = nearest_neighbors(X, k)
        out = zarr.open_group(store / "neighbors.zarr", mode="w")
        targets = [
            out.create_array(name, shape=lazy.shape, chunks=lazy.chunksize, dtype=lazy.dtype)
            for name, lazy in zip(("indices", "distances"), results, strict=True)
        ]
        da.store(results, targets, lock=False)
        return targets

    with Watch() as watch, connect(2, WORKER_MEMORY) as client:
        workers = set(client.nthreads())
        call = timed(search)
        restarts = len(workers - set(client.nthreads()))
    recall = Truth(X[:], k).recall(call.value[0])
    line = X.shape[0], k, f"{recall:.3f}", call.seconds, watch.peak / GB, restarts
    table(["rows", "k", "recall", "seconds", "peak GB", "workers restarted"], [line])


def records(n_rows: int) -> sp.csr_matrix:
    """One-hot rows of 20 fields, in groups of about 100. A field is its commonest value in 3 rows of 4."""
    rng, fields, values = np.random.default_rng(0), 20, 1000
    shape = n_rows // 100, fields
    groups = rng.integers(values, size=shape) * (rng.random(shape) < 0.2)
    table = groups[rng.integers(len(groups), size=n_rows)]
    table = np.where(rng.random(table.shape) < 0.07, rng.integers(20, size=table.shape), table)
    return OneHotEncoder(dtype=np.float32).fit_transform(table)


def search_records(n_rows: int, k: int, search: str) -> tuple:
    X = records(n_rows)
    call = timed(nearest_neighbors, X, k, neighbor_search=search)
    used = "yes" if "pynndescent" in sys.modules else "no"
    return n_rows, search, used, f"{Truth(X, k).recall(call.value[0]):.3f}", *call[1:]


def descent(args: Namespace) -> None:
    """Each search starts in a new process, so pynndescent pays for its import and its compilation."""
    n_rows = args.rows or 100_000
    cases = (n_rows // 10, "auto"), (n_rows, "auto"), (n_rows, "exact")
    lines = (in_new_process(search_records, rows, args.k, search) for rows, search in cases)
    table(["rows", "search", "pynndescent", "recall", "seconds", "core-seconds"], lines)


CASES = {case.__name__: case for case in (fashion, rings, descent)}


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    flags.add_argument("case", choices=CASES)
    flags.add_argument("--data", type=Path, help="for fashion")
    flags.add_argument("--rows", type=int)
    flags.add_argument("-k", type=int, default=30, help="for rings and descent")
    flags.add_argument("--skip-slow", action="store_true", help="leave out pynndescent on fashion")


def run(args: Namespace) -> None:
    if args.case == "fashion" and not args.data:
        raise SystemExit("fashion needs --data")
    CASES[args.case](args)

"""The recall and time of `nearest_neighbors`, beside faiss in memory, and beyond memory.

    python -m benchmarks neighbors fashion --data FOLDER [--pynndescent]
    python -m benchmarks neighbors rings [--rows 5000000]

Recall is the share of the true neighbours of 1,000 random rows that were found; a tie counts.
"""

from argparse import ArgumentParser, Namespace

import dask.array as da
import numpy as np
import zarr
from sklearn.metrics.pairwise import paired_euclidean_distances
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import peers
from benchmarks.common.datasets import add_data_folder, load
from benchmarks.common.measure import GB, Watch, table, timed
from benchmarks.common.stores import add_work_folder, rings_store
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
    """Among 50 principal components, in memory; the best of three runs."""
    X, k = peers.principal_components(load(args.data, "fashion").X[: args.rows]), args.k
    truth = Truth(X, k)
    probes = next(p for p in range(1, len(X)) if truth.recall(peers.faiss_neighbors(X, k, p)[0]) >= 0.95)
    calls = {
        "nearest_neighbors": timed(nearest_neighbors, X, k, repeats=3),
        f"faiss IVF, {probes} probes": timed(peers.faiss_neighbors, X, k, probes, repeats=3),
    }
    if args.pynndescent:
        calls["pynndescent, first call"] = timed(peers.pynndescent_neighbors, X, k)
        calls["pynndescent, warm"] = timed(peers.pynndescent_neighbors, X, k)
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

    with Watch() as watch, connect(2, "1GB") as client:
        workers = set(client.nthreads())
        call = timed(search)
        restarts = len(workers - set(client.nthreads()))
    recall = Truth(X[:], k).recall(call.value[0])
    line = X.shape[0], k, f"{recall:.3f}", call.seconds, watch.peak / GB, restarts
    table(["rows", "k", "recall", "seconds", "peak GB", "workers restarted"], [line])


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("case", choices=["fashion", "rings"])
    add_data_folder(flags, required=False)
    add_work_folder(flags)
    flags.add_argument("--rows", type=int)
    flags.add_argument("-k", type=int, default=30, help="neighbours of each row")
    flags.add_argument("--pynndescent", action="store_true", help="a peer that compiles for a minute")


def run(args: Namespace) -> None:
    if args.case == "rings":
        rings(args)
    elif args.data:
        fashion(args)
    else:
        raise SystemExit("fashion needs --data")

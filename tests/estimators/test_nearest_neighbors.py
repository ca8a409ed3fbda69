import subprocess
import sys
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ecb_dask import nearest_neighbors
from ecb_dask.algorithms.graph.search import strategy
from ecb_dask.errors import InputError, InputWarning

N, K = 9000, 8


def manifold(n, rng):
    return np.tanh(rng.normal(size=(n, 4)) @ rng.normal(size=(4, 20)) / 2)


def sparse(n, rng):
    X = sp.random_array((n, 100), density=0.03, format="csr", rng=rng)
    assert (np.diff(X.indptr) == 0).sum() > K
    return X


MAKERS = {
    "manifold": manifold,
    "plane": lambda n, rng: rng.random((n, 2)),
    "half alike in a plane": lambda n, rng: rng.random((n, 2)) * (rng.random((n, 1)) < 0.5),
    "noise": lambda n, rng: rng.normal(size=(n, 24)),
    "heavy tails": lambda n, rng: rng.standard_cauchy((n, 6)),
    "sorted": lambda n, rng: np.sort(rng.random((n, 1)), axis=0) * 50 + rng.normal(size=(n, 6)),
    "repeated": lambda n, rng: manifold(n // 20, rng).repeat(20, axis=0),
    "half alike": lambda n, rng: manifold(n, rng) * (rng.random((n, 1)) < 0.5),
    "all alike": lambda n, rng: np.ones((n, 6)),
    "binary": lambda n, rng: rng.random((n, 16)) < 0.3,
    "far from 0": lambda n, rng: 1e9 + manifold(n, rng),
    "far apart": lambda n, rng: 1e3 * rng.integers(2, size=(n, 1)) + manifold(n, rng),
    "one outlier": lambda n, rng: np.vstack([np.full(20, 1e12), manifold(n - 1, rng)]),
    "tiny": lambda n, rng: 1e-28 * manifold(n, rng),
    "huge": lambda n, rng: 1e28 * manifold(n, rng),
    "sparse": sparse,
}


def make(kind, n=N):
    return MAKERS[kind](n, np.random.default_rng(0))


def checked_recall(X, found):
    """Against brute force on 300 rows, once the lists are seen to be well formed. A tie counts."""
    indices, distances = map(np.asarray, found)
    n, k = indices.shape
    assert (n, indices.dtype, distances.dtype) == (X.shape[0], np.int64, np.float32)
    assert indices.min() >= 0
    assert (indices != np.arange(n)[:, None]).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    assert (np.diff(distances) >= 0).all()

    X, rows = X.toarray() if sp.issparse(X) else X, np.arange(0, n, n // 300 + 1)
    true = cdist(X[rows], X)
    true[np.arange(len(rows)), rows] = np.inf
    theirs = np.take_along_axis(true, indices[rows], 1)
    np.testing.assert_allclose(distances[rows], theirs, rtol=2e-3)
    return np.mean(theirs <= np.partition(true, k - 1)[:, k - 1, None] * (1 + 1e-4))


@pytest.fixture
def small_tasks(monkeypatch):
    """So that a few thousand rows are searched as millions are."""
    monkeypatch.setattr(strategy, "TASK_ROWS", 4096)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("divided", [False, True])
@pytest.mark.parametrize("kind", MAKERS)
def test_recall(kind, divided, request):
    if divided:
        request.getfixturevalue("small_tasks")
    X = make(kind, 6000)
    assert checked_recall(X, nearest_neighbors(X, K)) >= 0.94


def test_recall_follows_the_target():
    X = make("noise", 5000)
    low, high = (checked_recall(X, nearest_neighbors(X, K, recall=target)) for target in (0.6, 0.99))
    assert 0.6 <= low < 0.75
    assert high >= 0.985


@pytest.mark.parametrize("kind", ["noise", "far apart", "sparse"])
def test_exact_search_misses_nothing(kind, small_tasks):
    X = make(kind, 4099)  # the last section has fewer than K rows
    assert checked_recall(X, nearest_neighbors(X, K, neighbor_search="exact")) == 1


@pytest.mark.parametrize(("n", "k"), [(2, 1), (9, 8), (2000, 30), (2100, 2099)])
def test_small_inputs_are_exact(n, k):
    X = make("noise", n)
    assert checked_recall(X, nearest_neighbors(X, k)) == 1


def test_a_recall_that_cannot_be_reached_is_reported(small_tasks, monkeypatch):
    monkeypatch.setattr(strategy, "MAX_SECTIONS", 1)
    X = np.random.default_rng(0).normal(size=(16_000, 60))
    with pytest.warns(InputWarning, match=r"only about \d+% of their true neighbours"):
        nearest_neighbors(da.from_array(X), K)


def test_sparse_rows_are_never_made_dense():
    X = sp.random_array((3000, 100_000), density=1e-4, format="csc", rng=0)
    tracemalloc.start()
    nearest_neighbors(X, K)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # 75 dense rows


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(300, 5000), st.integers(7, 20), st.sampled_from([4096, 2**18]))
def test_chunks_do_not_change_the_result(height, width, task_rows):
    X = make("manifold", 5000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "TASK_ROWS", task_rows)
        lazy = nearest_neighbors(da.from_array(X, (height, width)), K)
        np.testing.assert_equal(dask.compute(*lazy), nearest_neighbors(X, K, n_jobs=1))


@pytest.mark.slow
def test_zarr_on_a_cluster_gives_the_same_bits(client, small_tasks, tmp_path):
    X = make("manifold")
    lazy = nearest_neighbors(zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(1000, 20)), K)
    assert all(isinstance(array, da.Array) for array in lazy)
    np.testing.assert_equal(client.compute(list(lazy), sync=True), list(nearest_neighbors(X, K)))


def test_a_missing_cell_is_named():
    table = pd.DataFrame(make("plane"), columns=["x", "y"])
    table.loc[[5000, 8500], "y"] = np.nan
    with pytest.raises(InputError, match="row 5000, column 'y'"):
        nearest_neighbors(table, K)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k is 0"),
        ({"k": 2.5}, "whole number"),
        ({"k": 5}, "only 4 others"),
        ({"k": 1, "recall": 95}, "at most 1"),
        ({"k": 1, "neighbor_search": "faiss"}, "'pynndescent'"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        nearest_neighbors(np.eye(5), **options)


@pytest.mark.slow
def test_pynndescent_is_not_imported_unless_it_is_used():
    script = (
        "import sys, numpy, ecb_dask; ecb_dask.nearest_neighbors(numpy.random.rand(3000, 9), 5);"
        "print('pynndescent' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.slow
def test_pynndescent_on_the_workers(small_tasks, loopback, tmp_path):
    X = np.vstack([make("manifold"), np.zeros((100, 20))])
    # Each worker would spend minutes on compiling it, and most of them in the optimiser.
    unoptimised = {"NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    one_worker = {"n_workers": 1, "threads_per_worker": 2, "env": unoptimised}
    with (
        LocalCluster(**one_worker, **loopback) as cluster,
        Client(cluster) as client,
    ):
        lazy = nearest_neighbors(da.from_array(X, (2000, 20)), K, neighbor_search="pynndescent")
        assert checked_recall(X, client.compute(list(lazy), sync=True)) >= 0.94
        assert all(client.run(lambda: "pynndescent" in sys.modules).values())

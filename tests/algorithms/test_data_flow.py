"""The rules that let ECB scale, on both structures. They guard the causes of speed, not the clock."""

import pickle
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partialmethod

import dask.array as da
import numpy as np
import pytest
import zarr
from dask.utils import key_split
from distributed import get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_moons

from ecb_dask import ECBClassifier
from ecb_dask.algorithms.boosting import rounds
from ecb_dask.blocks import Executor

pytestmark = pytest.mark.parametrize("structure", ["auto", "lsc"])

X, TRUTH = make_moons(9000, noise=0.2, random_state=0)
Y = np.where(np.arange(9000) % 150 == 0, TRUTH, -1)
SMALL = {"n_landmarks": 40, "pool_size": 3000, "sample_size": 200, "n_centers": 10, "n_estimators": 4}


def fit(structure, X, y=Y, **parameters):
    return ECBClassifier(structure=structure, random_state=0, **{**SMALL, **parameters}).fit(X, y)


@pytest.fixture
def always_boost(monkeypatch):
    monkeypatch.setattr(rounds, "SETTLED", -1)
    monkeypatch.setattr(rounds, "TUNING", replace(rounds.TUNING, least_gain=-1))


@pytest.fixture
def graphs(monkeypatch):
    """The number of tasks and of bytes in each graph that is run, by the name of what it is for."""
    seen = defaultdict(list)

    def record(self, run, wanted, watch=()):
        graph = {key: node for lazy in wanted for key, node in dict(lazy.dask).items()}
        if wanted:
            seen[key_split(wanted[0].key)].append((len(graph), len(pickle.dumps(graph))))
        return run(self, wanted, watch)

    for name in ("compute", "persist"):
        monkeypatch.setattr(Executor, name, partialmethod(record, getattr(Executor, name)))
    return seen


def test_chunking_does_not_change_the_result(structure):
    expected = fit(structure, X).label_distributions_

    @settings(derandomize=True, max_examples=4, deadline=None)
    @given(st.lists(st.integers(0, len(X)), max_size=5), st.sampled_from([1, 2]))
    def check(cuts, width):
        chunked = da.from_array(X, (tuple(np.diff([0, *sorted(cuts), len(X)]).tolist()), width))
        assert np.array_equal(fit(structure, chunked).label_distributions_.compute(), expected)

    check()


def test_a_cluster_trains_the_learners_and_gives_the_result_in_memory(structure, client, tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(1000, 2))
    with get_task_stream(client) as stream:
        model = fit(structure, stored)
        proba = model.label_distributions_.compute()
    ran = Counter(key_split(record["key"]) for record in stream.data)
    assert {"landmarks", "landmark-gram", "clusters", "neighbours", "update-scores"} <= set(ran)
    assert any(name.startswith("predict") for name in ran)
    assert ran["train-rbfn"] >= model.n_estimators_ > 0
    assert np.array_equal(proba, fit(structure, X).label_distributions_)


@pytest.mark.parametrize("rounds", [20, 200])
def test_no_chunk_is_read_more_than_five_times(structure, rounds, always_boost):
    reads = Counter()

    class Counting(zarr.storage.MemoryStore):
        async def get(self, key, *arguments, **keywords):
            reads[key] += key.startswith("c/")
            return await super().get(key, *arguments, **keywords)

    stored = zarr.create_array(Counting(), data=X, chunks=(1100, 2))
    reads.clear()
    model = fit(structure, stored, n_estimators=rounds)
    model.transduction_.compute()
    assert model.n_estimators_ == rounds
    assert 2 <= max(reads.values()) <= 5
    # The first pass also takes the labelled rows and so small a pool. One block's labels are read apart.
    assert reads["c/7/0"] <= 3


def test_a_round_s_graph_does_not_grow_with_the_rounds(structure, client, graphs, always_boost):
    fit(structure, da.from_array(X), n_estimators=15, pool_size=1000)
    tasks, sizes = np.array(graphs["train-rbfn"][-20::2]).T  # once each of the five blocks has been taken
    assert np.ptp(tasks) == 0
    assert sizes.max() < 1.1 * sizes.min() < 10_000


def tiled(copies):
    """Lazy data and labels, in blocks of 65,536 rows."""
    rows = da.tile(da.from_array(np.tile(X, (8, 1))[: 2**16], chunks=-1), (copies, 1))
    return rows, da.concatenate([Y, da.full(len(rows) - len(Y), -1, chunks=2**16)])


@pytest.mark.slow
def test_tasks_and_bytes_grow_only_with_the_blocks(structure, graphs):
    def measure(copies):
        graphs.clear()
        fit(structure, *tiled(copies))
        return np.sum([graph for named in graphs.values() for graph in named], axis=0)

    tasks, size = (measure(12) - measure(4)) / 8
    assert tasks < 16
    assert size < 10_000


DRIVER = """
import runpy, sys, tracemalloc
from distributed import Client

tests = runpy.run_path(sys.argv[1])
with Client(sys.argv[2]):
    tests["fit"](sys.argv[3], *tests["tiled"](1)).label_distributions_.sum().compute()  # takes the imports
    for copies in (2, 14):
        given = tests["tiled"](copies)
        tracemalloc.start()
        tests["fit"](sys.argv[3], *given).label_distributions_.sum().compute()
        print(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
"""


@pytest.mark.slow
def test_the_driver_s_memory_does_not_grow_with_the_rows(structure, client):
    command = [sys.executable, "-c", DRIVER, __file__, client.scheduler.address, structure]
    peak, higher = map(int, subprocess.run(command, capture_output=True, check=True).stdout.split())
    assert higher - peak < 12 * 2**16  # under one byte for each further row

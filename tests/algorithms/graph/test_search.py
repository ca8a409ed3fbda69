from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp

from ecb_dask.algorithms.graph.search import find_neighbors, index, regional, strategy
from ecb_dask.blocks import Executor, Rows
from ecb_dask.kernels.draws import generator
from ecb_dask.kernels.inverted_lists import InvertedLists
from ecb_dask.kernels.neighbors import Exhaustive


def test_a_lone_pair_gets_as_many_neighbours_as_there_are():
    found = find_neighbors(Rows.from_matrix(np.array([[0.0], [2.0]])), index.Search(10), Executor())
    [(indices, distances)] = Executor().compute(found)
    assert indices.tolist() == [[1], [0]]
    assert distances.tolist() == [[2], [2]]


def test_effort_bounds_the_comparisons_on_noise():
    X = np.random.default_rng(0).normal(size=(6000, 40)).astype(np.float32)
    costs = [InvertedLists(X, 11, generator(0, "test")).calibrate(X[:200], 0.95, cap) for cap in (None, 500)]
    assert costs[0] > 2000
    assert costs[1] < 600


def test_no_task_holds_more_rows_than_it_may(monkeypatch):
    sizes = []

    def recorded(points, wanted):
        sizes.append(len(points))
        return index.Index(points, wanted)

    monkeypatch.setattr(strategy, "TASK_ROWS", 4096)
    monkeypatch.setattr(regional, "Index", recorded)
    X = np.random.default_rng(0).lognormal(size=(30_000, 3))
    X[::2] = 1
    Executor().compute(find_neighbors(Rows.from_matrix(X), index.Search(5), Executor()))
    assert sum(sizes) >= len(X)
    assert max(sizes) < 1.25 * 4096


def test_tasks_are_not_quadratic_in_the_rows():
    def count(n_rows):
        rows = Rows.from_dask(da.zeros((n_rows, 32), chunks=(2**16, 32)))
        plan = regional.Plan(SimpleNamespace(n_regions=n_rows // 140_000), 1.0)
        found = regional.search_regions(rows, index.Search(30, "auto", 0.95, None, 0, n_rows), plan)
        return len(found[0].dask) + len(found)

    small, large = count(5_000_000), count(50_000_000)
    assert small < 2500
    assert large < 20 * small


@pytest.mark.parametrize("sound", [True, False])
def test_auto_turns_to_descent_where_it_is_cheaper_and_keeps_only_a_sound_graph(monkeypatch, sound):
    X = sp.random_array((2100, 300), density=0.1, format="csr", dtype=np.float32, rng=0)
    graph = Exhaustive(X, 6).query(X) if sound else np.tile(np.arange(6), (2100, 1))
    monkeypatch.setattr(index, "descend", lambda *_: graph)
    wanted = index.Search(5, "auto", 0.95, None, 0, 2100)
    assert index.Index(X, wanted).graph is None

    monkeypatch.setattr(index, "descent_seconds", lambda *_: 0)
    assert (index.Index(X, wanted).graph is graph) == sound

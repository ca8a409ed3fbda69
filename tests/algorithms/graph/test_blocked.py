"""The blocked graph, from the out-of-core search on two workers, against one dense matrix."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ecb_dask.algorithms.graph import blocked
from ecb_dask.algorithms.graph.blocked import Graph
from ecb_dask.algorithms.graph.coarse import propagate_coarsely
from ecb_dask.algorithms.graph.edges import join_regions
from ecb_dask.algorithms.graph.linking import plan_pool, search_pool
from ecb_dask.algorithms.graph.propagation import Clamps, Schedule
from ecb_dask.algorithms.graph.search.index import Search
from ecb_dask.blocks import Executor, Rows, share

K = 6


def linked(points, capacity, executor):
    search = Search(K, "exact", 1, None, 0, 0)
    tree = plan_pool(Rows.from_matrix(points), search, capacity, executor)
    parts = [share((rows, points[rows])) for rows in np.array_split(np.arange(len(points)), 3)]
    regions = executor.persist(search_pool(parts, tree, 1e-5, search))
    return Graph(executor.persist(join_regions(regions))), executor.compute(regions)


@pytest.fixture(scope="module")
def strips(client):
    """Two long strips, whose first rows are at their left ends; and their walk by the formula."""
    rng, executor = np.random.default_rng(0), Executor(client)
    truth = np.arange(900) % 2
    along = np.sort(np.linspace(0, 30, 900) + rng.uniform(0, 0.1, 900))
    points = np.column_stack([along, 2 * truth + rng.uniform(0, 0.2, 900)]).astype("f4")
    chosen = np.zeros((900, 900))
    np.put_along_axis(chosen, cdist(points, points).argsort(axis=1)[:, 1 : K + 1], 1 / np.arange(1, K + 1), 1)
    weights = np.sqrt(chosen * chosen.T) + 0.02 * (chosen + chosen.T)
    graph, regions = linked(points, 240, executor)
    assert len(regions) > 4

    def blocks(values):
        return [share(values[region.rows[np.argsort(region.nodes)]].astype("f4")) for region in regions]

    def whole(spread):
        values = np.full((900, 2), np.nan)
        for region, own in zip(regions, executor.compute(spread), strict=True):
            values[region.rows] = own[region.nodes]
        return values

    clamps = [share(Clamps.of(one.nodes[one.rows < 2], one.rows[one.rows < 2], 2)) for one in regions]
    return SimpleNamespace(walk=weights / weights.sum(axis=1, keepdims=True), **locals())


def test_each_step_equals_the_dense_one(strips, monkeypatch):
    monkeypatch.setattr(blocked, "STEPS_A_TASK", 1)
    prior = np.random.default_rng(1).dirichlet([1, 1], 900)
    prior[:2] = np.eye(2)
    expected = prior
    for _ in range(3):
        expected = (0.9 * strips.walk @ expected + 0.1 * prior) ** 1.2
        expected /= expected.sum(axis=1, keepdims=True)
        expected[:2] = np.eye(2)
    priors, schedule = strips.blocks(prior), Schedule(3, 0.1, 0.2)
    found = strips.graph.propagate(priors, strips.clamps, schedule, priors, strips.executor)
    np.testing.assert_allclose(strips.whole(found), expected, atol=1e-5)


def test_several_steps_a_task_reach_the_dense_solution(strips):
    prior = np.random.default_rng(1).dirichlet([1, 1], 900)
    system, known = np.eye(900) - 0.6 * strips.walk, 0.4 * prior
    system[:2], known[:2] = np.eye(900)[:2], np.eye(2)
    priors = strips.blocks(prior)
    found = strips.graph.propagate(priors, strips.clamps, Schedule(32, 0.4, 0), priors, strips.executor)
    np.testing.assert_allclose(strips.whole(found), np.linalg.solve(system, known), atol=1e-3)


def test_a_label_in_one_block_reaches_the_rows_of_all_others(strips):
    priors, schedule = strips.blocks(np.full((900, 2), 0.5)), Schedule(150, 1e-3, 0.2)
    found = propagate_coarsely(strips.graph, priors, strips.clamps, schedule, 120, 0, strips.executor)
    assert sum((region.rows < 2).any() for region in strips.regions) <= 2
    assert np.mean(strips.whole(found)[np.arange(900), strips.truth] > 0.9) > 0.97


def test_repeated_rows_are_one_node_and_every_row_has_one_home():
    rng = np.random.default_rng(0)
    distinct = rng.normal(size=(500, 3)).astype("f4")
    which = rng.permutation(np.r_[np.arange(1500) % 500, np.zeros(900, int)])
    graph, regions = linked(distinct[which], 400, Executor())
    assert sorted(np.concatenate([region.rows for region in regions])) == list(range(2400))
    for region, block in zip(regions, Executor().compute(graph.blocks), strict=True):
        assert block.walk.shape[0] == len(set(which[region.rows]))
        np.testing.assert_allclose(block.walk.sum(axis=1), 1, rtol=1e-5)

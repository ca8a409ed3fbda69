import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from ecb_dask.blocks import Executor, Rows, Source, block_bounds, task, tree_reduce
from ecb_dask.blocks.rows import BLOCK_BYTES

X = np.arange(30_000.0).reshape(-1, 3)


class Counted(Source):
    n_rows, n_features = X.shape

    def __init__(self, bounds):
        self.bounds, self.reads = bounds, np.zeros(len(X), int)

    def read(self, start, stop):
        assert {start, stop} <= set(self.bounds)
        self.reads[start:stop] += 1
        return X[start:stop]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(0, len(X)), max_size=6))
def test_a_pass_gives_the_same_blocks_and_decodes_each_chunk_once(cuts):
    source = Counted(np.array([0, *sorted(cuts), len(X)]))
    rows = Rows.from_source(source)
    starts, blocks = zip(
        *Executor().compute(rows.map("test", lambda block, start: (start, block))), strict=True
    )
    assert list(starts) == [0, 4096, 8192]
    assert np.array_equal(np.concatenate(blocks), X)
    assert (source.reads == 1).all()


def test_rows_are_taken_from_sparse_dask_chunks():
    rows, wanted = (
        Rows.from_dask(da.from_array(X, (3000, 2)).map_blocks(sp.csr_array)),
        np.array([0, 4096, 9999]),
    )
    [taken] = Executor().compute([rows.take("test", wanted)])
    assert np.array_equal(taken.toarray(), X[wanted])


@pytest.mark.parametrize("n_features", [1, 32, 784, 100_000])
def test_blocks_are_sized_by_bytes(n_features):
    assert 4 * n_features * np.diff(block_bounds(10**6, n_features)).max() <= BLOCK_BYTES


def test_a_reduction_keeps_the_order():
    parts = [task("part", str, i) for i in range(70)]
    assert Executor().compute([tree_reduce("join", " ".join, parts)]) == [" ".join(map(str, range(70)))]


def test_a_task_has_one_blas_thread_and_the_caller_keeps_its_own():
    def threads():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    before = threads()
    assert min(Executor().compute([task("threads", threads)])[0]) == 1
    assert threads() == before

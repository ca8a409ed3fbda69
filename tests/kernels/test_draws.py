from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ecb_dask.kernels.draws import sample_members


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 300), st.integers(1, 400), st.lists(st.floats(0, 1), max_size=4))
def test_blocks_find_the_same_sample_however_the_rows_are_cut(n_rows, size, cuts):
    whole = sample_members(1, "test", n_rows, size)[1]
    bounds = [0, *sorted(int(cut * n_rows) for cut in cuts), n_rows]
    parts = [sample_members(1, "test", n_rows, size, start, stop)[1] for start, stop in pairwise(bounds)]
    assert len(set(whole)) == min(size, n_rows)
    assert np.array_equal(np.concatenate(parts), whole)


def test_a_sample_does_not_lock_on_to_a_period_in_the_rows():
    rows = sample_members(0, "test", 100_000, 10_000)[1]
    assert np.abs(np.bincount(rows % 10) - 1000).max() < 120

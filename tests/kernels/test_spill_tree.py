import numpy as np
import pytest

from ecb_dask.kernels.neighbors import spare_copies
from ecb_dask.kernels.spill_tree import grow_spill_tree

N = 20_000
MAKERS = {
    "wide": lambda rng: rng.normal(size=(N, 200)),
    "heavy tails": lambda rng: rng.standard_cauchy((N, 5)),
    "half alike": lambda rng: np.where(rng.random((N, 1)) < 0.5, 3.0, rng.normal(size=(N, 5))),
    "all zero": lambda rng: np.zeros((N, 5)),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_each_row_has_one_home_and_no_region_overflows(kind):
    rng = np.random.default_rng(0)
    X = MAKERS[kind](rng).astype(np.float32)
    spare = spare_copies(X, 10)
    tree = grow_spill_tree(X[::5], spare[::5], 11, 0.15, rng)
    regions, rows, at_home = tree.route(X, rng.random(N), spare)
    assert np.array_equal(np.sort(rows[at_home]), np.arange(N))
    assert np.bincount(regions).max() < 1.25 * 0.15 * N
    assert np.bincount(regions[at_home], minlength=11).min() > 0.7 * N / 11

import numpy as np
import pytest
import scipy.sparse as sp

from ecb_dask.blocks import Executor, share
from ecb_dask.blocks.shuffle import shuffle


@pytest.mark.parametrize(("n_parts", "n_outputs"), [(1, 1), (3, 1), (1, 13), (20, 30), (2, 150)])
@pytest.mark.parametrize("batch", [1, 4])
def test_records_arrive_in_order(n_parts, n_outputs, batch):
    destinations = np.random.default_rng(0).integers(n_outputs, size=10 * n_parts)
    values = sp.eye_array(len(destinations), format="csr")
    parts = [share((destinations[i : i + 10], values[i : i + 10])) for i in range(0, 10 * n_parts, 10)]
    outputs = Executor().compute(shuffle("test", parts, n_outputs, batch))
    assert [rows.indices.tolist() for _, rows in outputs] == [
        np.flatnonzero(destinations == i).tolist() for i in range(n_outputs)
    ]


def test_tasks_grow_far_slower_than_the_square():
    small, large = (len(shuffle("test", [share(None) for _ in range(n)], n)[0].dask) for n in (77, 770))
    assert small < 77**2 / 3
    assert large < 20 * small
    assert len(shuffle("test", [share(None) for _ in range(77)], 77, batch=8)[0].dask) < small / 4

import pytest

from ecb_dask.blocks import Executor


@pytest.mark.parametrize("method", ["compute", "persist"])
def test_a_cluster_may_be_asked_for_nothing(client, method):
    """A stored stage has no blocks if, say, the labels gave the graph no weight."""
    assert getattr(Executor(client), method)([]) == []

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from ecb_dask.models.inputs import Inputs


def test_blocks_are_projected_side_by_side_and_once():
    both_inside, projected = threading.Barrier(2, timeout=20), []

    def coordinates(features):
        both_inside.wait()
        projected.append(features)
        return 2 * features

    blocks = [Inputs(features, SimpleNamespace(coordinates=coordinates), None) for features in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda block: block.coordinates + block.coordinates, blocks)) == [4, 8]
    assert sorted(projected) == [1, 2]

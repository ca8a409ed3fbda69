import pytest

from ecb_dask.cli import cluster_flags


class Started(Exception):
    pass


@pytest.fixture
def starts_a_cluster(command, monkeypatch):
    def connect(*_):
        raise Started

    def run(*words):
        try:
            assert command(*words).code == 0
        except Started:
            return True
        return False

    monkeypatch.setattr("ecb_dask.cluster.connection.connect", connect)
    return run


@pytest.mark.parametrize("name", ["fit", "predict", "suggest"])
def test_small_data_gets_a_cluster_only_on_request(name, blobs, finished, starts_a_cluster, monkeypatch):
    words = {
        "fit": blobs.command(finished)[:-2],
        "predict": ["predict", finished, blobs.data, "--out", finished / "new"],
        "suggest": ["suggest", finished],
    }[name]
    assert not starts_a_cluster(*words)
    assert starts_a_cluster(*words, "--workers", 1)
    assert starts_a_cluster(*words, "--memory-per-worker", "1GB")
    assert starts_a_cluster(*words, "--dashboard")
    monkeypatch.setattr(cluster_flags, "SMALL_ROWS", len(blobs.X) - 1)
    assert starts_a_cluster(*words)

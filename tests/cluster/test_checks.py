import os

import pytest
from distributed import Client, LocalCluster

from ecb_dask.blocks import task
from ecb_dask.cluster import checks
from ecb_dask.cluster.checks import CheckingExecutor, check_workers
from ecb_dask.cluster.connection import connect
from ecb_dask.errors import InputError

# To each process this is its own current folder, as /tmp is each node's own disk.
NOT_SHARED = "/proc/self/cwd"
needs_proc = pytest.mark.skipif(not os.path.isdir(NOT_SHARED), reason="needs Linux's /proc")


def test_shared_paths_pass_and_are_left_as_they_were(client, tmp_path):
    (tmp_path / "part-1.parquet").touch()
    check_workers(client, read=[tmp_path, tmp_path / "part-*.parquet"], write=tmp_path / "new" / "run")
    assert os.listdir(tmp_path) == ["part-1.parquet"]


@needs_proc
def test_data_that_only_the_driver_sees(client, tmp_path):
    (tmp_path / "data.zarr").mkdir()
    with pytest.raises(InputError, match=r"cannot see .*data\.zarr"):
        check_workers(client, read=[f"{NOT_SHARED}/data.zarr"])


@needs_proc
def test_other_data_of_the_same_name_on_a_node(client, tmp_path):
    for folder in "driver", "node":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "data.csv").write_text("x\n1\n")
    os.chdir(tmp_path / "driver")
    (before,) = set(client.run(os.getcwd).values())
    client.run(os.chdir, tmp_path / "node")
    try:
        check_workers(client, read=[f"{NOT_SHARED}/data.csv"])  # a true copy will do
        (tmp_path / "node" / "data.csv").write_text("x\n2\n")
        with pytest.raises(InputError, match=r"has other data at .*data\.csv"):
            check_workers(client, read=[f"{NOT_SHARED}/data.csv"])
    finally:
        client.run(os.chdir, before)


@needs_proc
def test_an_output_folder_that_is_each_nodes_own(client, tmp_path):
    with pytest.raises(InputError, match=r"worker .* cannot write"):
        check_workers(client, write=NOT_SHARED)
    assert os.listdir(tmp_path) == []


def test_another_version(client, monkeypatch):
    monkeypatch.setattr(checks, "__version__", "99.0")
    with pytest.raises(InputError, match=r"worker .* has ecb-dask \d.*Install version 99\.0"):
        check_workers(client)


def test_a_host_that_joins_later_is_checked_before_a_result_is_used(loopback, monkeypatch):
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        executor = CheckingExecutor(client)
        executor.check_new_hosts()
        monkeypatch.setattr(checks, "__version__", "99.0")
        assert executor.compute([task("test", abs, -1)]) == [1]
        cluster.new_spec["options"] = cluster.new_spec["options"] | {"host": "127.0.0.2"}
        cluster.scale(2)
        client.wait_for_workers(2)
        with pytest.raises(InputError, match=r"Install version 99\.0"):
            executor.compute([task("test", abs, -1)])


def test_joining_by_file_leaves_the_cluster_running(client, tmp_path):
    (tmp_path / "scheduler.json").write_text(f'{{"address": "{client.scheduler.address}"}}')
    with connect(scheduler="scheduler.json") as joined:
        assert joined.nthreads() == client.nthreads()
    assert client.submit(abs, -2).result() == 2


def test_the_wait_for_workers_is_bounded(loopback):
    with (
        LocalCluster(n_workers=0, **loopback) as empty,
        pytest.raises(InputError, match=r"within 0\.5 s.*--worker-wait"),
        connect(scheduler=empty.scheduler_address, wait=0.5),
    ):
        pass

"""Locks where the operating system has none, and names that an object store could take for patterns."""

import errno
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event
from uuid import uuid4

import numpy as np
import pytest
import s3fs
import zarr
from moto.server import ThreadedMotoServer

from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data
from ecb_dask.io.locations import content_of, filesystem, listing, remove
from ecb_dask.io.stores import zarr_store
from ecb_dask.workflow import files, lock
from ecb_dask.workflow.ingest import claim
from ecb_dask.workflow.lock import locked

DEAD = b"process 1 on elsewhere\n"


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        s3fs.S3FileSystem.clear_instance_cache()
        yield filesystem("s3://")[0]
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid4().hex)
    return f"s3://{name}"


@pytest.fixture(params=["bucket", "disk without locks"])
def folder(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(fcntl, "flock", refuse)
    return f"{request.getfixturevalue('bucket') if request.param == 'bucket' else tmp_path}/run"


@pytest.fixture
def arrays(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((5, 2)))
    np.save(tmp_path / "b.npy", np.ones((7, 2)))
    return str(tmp_path / "a.npy"), str(tmp_path / "b.npy")


def ingest(file, out):
    return main(["ingest", file, "--out", out, "--workers", "0", "--quiet"])


def leases(folder):
    return set(files.names_in(folder, leases=True)) - set(files.names_in(folder))


def test_a_live_holder_keeps_others_out_and_leaves_no_lease(folder):
    for _ in range(2):
        with locked(f"{folder}/.ecb-run", folder):
            assert leases(folder) == {".ecb-run.lease-1"}
            with (
                pytest.raises(InputError, match=f"process {os.getpid()} on"),
                locked(f"{folder}/.ecb-run", ""),
            ):
                pass
        assert not leases(folder)


def test_one_of_several_writers_takes_over_from_a_dead_one(folder, monkeypatch):
    files.write(f"{folder}/.ecb-run.lease-1", DEAD)
    watch, together, refused = lock._has_lapsed, Barrier(2), Event()

    def lapsed_for_both(lease, out):
        return together.wait() >= 0 if lease.endswith("-1") else watch(lease, out)

    def write(_):
        try:
            with locked(f"{folder}/.ecb-run", folder):
                return refused.wait(20)
        except InputError:
            refused.set()
            return False

    monkeypatch.setattr(lock, "_has_lapsed", lapsed_for_both)
    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(write, range(2))) == [False, True]
    assert not leases(folder)


def test_a_dead_holder_is_waited_for_once(folder, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.5)
    files.write(f"{folder}/.ecb-run.lease-9", DEAD)
    with locked(f"{folder}/.ecb-run", folder):
        assert leases(folder) == {".ecb-run.lease-10"}


def test_a_holder_that_was_replaced_while_it_stood_still_stops(folder, monkeypatch):
    def replaced():
        files.write(f"{folder}/.ecb-run.lease-1", DEAD)
        time.sleep(0.05)

    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.1)  # so every renewal is overdue
    with pytest.raises(InputError, match="took over"), locked(f"{folder}/.ecb-run", folder):
        [replaced() for _ in range(400)]
    assert content_of(f"{folder}/.ecb-run.lease-1") == DEAD


@pytest.mark.parametrize("place", ["bucket", "tmp_path"])
def test_a_second_ingest_is_refused_and_touches_nothing(place, request, arrays, capsys, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.1)
    out = f"{request.getfixturevalue(place)}/data.zarr"
    with claim(out, open_data(arrays[0])):
        files.write(f"{out}/X/chunk", b"first")
        assert ingest(arrays[1], out) == 2
        assert "another run" in capsys.readouterr().err
        assert content_of(f"{out}/X/chunk") == b"first"
    assert ingest(arrays[1], out) == 0
    assert open_data(out).rows.n_rows == 7
    assert sorted(files.names_in(out, leases=True)) == ["X", "zarr.json"]


@pytest.mark.parametrize("name", ["run[1]", "run*", "ru?1"])
def test_a_name_is_never_taken_for_a_pattern(name, bucket):
    for store in "run1", name:
        for _ in range(2):
            zarr.create_array(zarr_store(f"{bucket}/{store}"), name="a", data=np.ones(2), overwrite=True)
    assert zarr.open_array(zarr_store(f"{bucket}/{name}"), path="a")[0] == 1
    remove(f"{bucket}/{name}")
    assert files.names_in(bucket) == ["run1"]
    assert zarr.open_array(zarr_store(f"{bucket}/run1"), path="a")[:].tolist() == [1, 1]


def test_a_folder_made_in_the_console_is_empty(s3, bucket, arrays):
    s3.call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key="new/", Body=b"")
    assert (files.names_in(f"{bucket}/new"), listing(f"{bucket}/new")) == ([], {})
    assert ingest(arrays[0], f"{bucket}/new") == 0
    assert open_data(f"{bucket}/new").rows.n_rows == 5

import gc
import os
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import dask
import psutil
import pytest
from distributed import Client, Security

from ecb_dask.cluster.checks import check_workers
from ecb_dask.cluster.connection import connect
from ecb_dask.errors import InputError


@pytest.fixture(scope="module")
def tls_client():
    """The cluster that `ecb` starts when no flag chooses one."""
    with connect() as client:
        yield client


def status_of(port, page):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", page)
        return connection.getresponse().status


def test_a_local_cluster_is_private_and_tidy(listening, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    monkeypatch.delenv("MALLOC_TOP_PAD_", raising=False)
    handler = signal.getsignal(signal.SIGINT)
    with connect(workers=2, memory_per_worker="1GB") as client:
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        hosts = listening([psutil.Process(), *workers])
        assert len(hosts) >= 7  # the scheduler, and each worker, its HTTP server and its nanny
        assert set(hosts) == {"127.0.0.1"}
        for worker in client.scheduler_info()["workers"].values():
            assert (worker["nthreads"], worker["memory_limit"]) == (1, 10**9)
            assert worker["local_directory"].startswith(tempfile.gettempdir())
        for name in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
            assert set(client.run(os.getenv, f"{name}_NUM_THREADS").values()) == {"1"}
        assert all("MALLOC_TOP_PAD_" in worker.environ() for worker in workers)  # as they started
        for worker in workers:  # Ctrl-C is for the driver alone
            worker.send_signal(signal.SIGINT)
        assert set(client.run(os.getpid).values()) == {worker.pid for worker in workers}
    assert not any(worker.is_running() for worker in workers)
    assert (os.getenv("OMP_NUM_THREADS"), os.getenv("MKL_NUM_THREADS")) == ("7", None)
    assert "MALLOC_TOP_PAD_" not in os.environ
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.slow
def test_a_worker_killed_as_it_starts_is_started_again(eventually):
    others = set(psutil.Process().children())

    def new_workers():
        return [p for p in set(psutil.Process().children()) - others if "spawn_main" in str(p.cmdline())]

    with ThreadPoolExecutor() as thread:
        killed = thread.submit(lambda: eventually(new_workers)[0].kill())
        with connect(workers=1) as client:
            killed.result()
            assert client.submit(abs, -1).result() == 1


def test_the_dashboard_is_served_on_request(tmp_path):
    (tmp_path / "c.yaml").write_text("{type: local, n_workers: 1, processes: false}")
    with connect(cluster_file="c.yaml", dashboard=True) as client:
        port = client.scheduler_info()["services"]["dashboard"]
        assert client.dashboard_link == f"http://127.0.0.1:{port}/status"
        assert status_of(port, "/info/main/workers.html") == 200


@pytest.mark.parametrize("dashboard", [False, True])
def test_workers_are_profiled_only_for_a_dashboard(tmp_path, dashboard):
    (tmp_path / "c.yaml").write_text("{type: local, n_workers: 1, processes: false}")
    as_in_dask = dask.config.set({"distributed.worker.profile.enabled": True})
    with as_in_dask, connect(cluster_file="c.yaml", dashboard=dashboard) as client:
        assert ("profile" in client.cluster.workers[0].periodic_callbacks) == dashboard


def test_no_dashboard_still_means_loopback(tls_client, listening):
    assert set(listening([psutil.Process()])) == {"127.0.0.1"}


def test_by_default_no_page_is_served(tls_client):
    found = tls_client.scheduler_info()
    assert found["services"] == {}
    for worker in found["workers"].values():
        for page in "/health", "/metrics", "/status":
            assert status_of(worker["services"]["dashboard"], page) == 404


def test_a_dashboard_without_its_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "bokeh", None)
    with pytest.raises(InputError, match=r'pip install "ecb-dask\[dashboard\]"'), connect(dashboard=True):
        pass


def test_a_runner_under_srun_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "3")
    (tmp_path / "c.yaml").write_text("type: slurm-runner")
    with pytest.raises(InputError, match="no srun before it"), connect(cluster_file="c.yaml"):
        pass


@pytest.fixture
def failed_client_collected():
    """Dask's finaliser deadlocks if the collector happens to run it while the next client starts."""
    yield
    gc.collect()


@pytest.mark.parametrize("protocol", ["tls", "tcp"])
def test_the_default_cluster_refuses_a_client_without_keys(protocol, tls_client, failed_client_collected):
    address = tls_client.scheduler.address.replace("tls", protocol)
    with pytest.raises(InputError, match=r"Cannot join.*keys"), connect(scheduler=address, wait=5):
        pass


def test_the_default_cluster_refuses_a_client_with_other_keys(tls_client, failed_client_collected):
    # The certificate is no secret; this client trusts it, so only the scheduler can refuse.
    stranger = Security.temporary()
    stranger.tls_ca_file = tls_client.security.tls_ca_file
    with pytest.raises(OSError, match=r"TLS|connect"):
        Client(tls_client.scheduler.address, security=stranger, timeout=2)


def test_a_tls_cluster_is_joined_with_the_keys_in_dasks_configuration(tls_client):
    keys = tls_client.security.get_tls_config_for_role("client")
    settings = {"ca-file": keys["ca_file"], "client.cert": keys["cert"], "client.key": keys["key"]}
    with (
        dask.config.set({f"distributed.comm.tls.{name}": value for name, value in settings.items()}),
        connect(scheduler=tls_client.scheduler.address) as client,
    ):
        check_workers(client)
        assert client.submit(abs, -3).result() == 3


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"workers": 0}, "whole number from 1"),
        ({"memory_per_worker": "lots"}, "like 4GB"),
        ({"memory_per_worker": "4"}, "like 4GB"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "Choose one"),
        ({"scheduler": "scheduler.json"}, "neither a file nor an address"),
        ({"cluster_file": "missing.yaml"}, "ecb template"),
        ({"scheduler": "scheduler.json", "dashboard": True}, "drop --dashboard"),
        ({"wait": 0}, "above 0"),
    ],
)
def test_bad_choices_are_refused(choice, message):
    with pytest.raises(InputError, match=message), connect(**choice):
        pass


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a line `type"),
        ("type: condor", "one of local, slurm"),
        ("type: [", "not YAML"),
        ("kind: DaskCluster", "kubectl"),
        ("{type: local, n_wokers: 2}", "n_wokers"),
        ("{type: local, security: {tls_ca: x}}", "tls_ca"),
        ("{type: local, security: {tls_ca_file: gone.pem}}", "gone.pem"),
        ("{type: local, host: 0.0.0.0}", "SSH tunnel"),
        ("{type: local, dashboard_address: ':8787'}", "SSH tunnel"),
        ("{type: local, scheduler_kwargs: {dashboard_address: ':8787'}}", "SSH tunnel"),
        ("{type: slurm, cores: 1, memory: 1GB, partition: x}", "partition"),
        ("{type: slurm, cores: 1}", "cores and memory"),
        ("{type: slurm, cores: 1, memory: 1GB, n_workers: 0}", "whole number"),
        ("{type: slurm-runner}", "--ntasks"),
        ("{type: slurm-runner, cores: 2}", "cores"),
    ],
)
def test_bad_files_are_refused_in_one_line(text, message, tmp_path, monkeypatch):
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    (tmp_path / "cluster.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as refusal, connect(cluster_file="cluster.yaml"):
        pass
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("security", ["false", "true"])
def test_workers_can_be_threads_of_this_process(tmp_path, listening, security):
    (tmp_path / "c.yaml").write_text(f"{{type: local, n_workers: 1, processes: false, security: {security}}}")
    with connect(cluster_file="c.yaml") as client:
        assert client.submit(os.getpid).result() == os.getpid()
        assert set(listening([psutil.Process()])) == {"127.0.0.1"}

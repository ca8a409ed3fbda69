import shutil
from contextlib import nullcontext

import pytest

CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# The shared cluster stands idle for most of the run.
RARE_MONITORING = {
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "2s",
}


@pytest.fixture(scope="session")
def loopback():
    """For a `LocalCluster`, whose dashboard would otherwise bind every interface."""
    return {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="session")
def client(loopback):
    """A real cluster of two worker processes. A fixture that fits on it needs `with client.as_current()`."""
    import dask
    from distributed import Client, LocalCluster

    with dask.config.set(RARE_MONITORING):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **loopback)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def current_client(request):
    """The cluster is current in the tests that ask for it, and in no others."""
    wanted = "client" in request.fixturenames
    with request.getfixturevalue("client").as_current() if wanted else nullcontext():
        yield


@pytest.fixture(scope="module")
def chromium():
    """One for a whole file of tests. No longer, as Playwright keeps an event loop running meanwhile."""
    playwright = pytest.importorskip("playwright.sync_api")
    # The shell is the same engine without the browser's own windows, and takes 40% less time.
    if not (program := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        running = driver.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS.split())
        yield running
        running.close()

"""A fit across two hosts: network namespaces that the test makes, joined to each other and to nothing else.

The first has the object store, the scheduler, the driver and a worker. The second has a worker.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
import zarr
from sklearn.datasets import make_moons

from ecb_dask.cli import main
from ecb_dask.cluster.network import tls_settings

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root, and iproute2"),
]

ROWS = 104_000
FIRST, SECOND = "192.0.2.1", "192.0.2.2"  # reserved for examples
SCHEDULER = f"tls://{FIRST}:8786"
SETTINGS = ["--set", "pool_size=None", "--set", "n_estimators=3"]
COPY = "import s3fs, sys; fs = s3fs.S3FileSystem(); fs.makedirs('bucket', exist_ok=True); "


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


class Host:
    def __init__(self, address, folder, environment, stack):
        self.name, self.address, self.folder, self.stack = f"ecb-{uuid4().hex[:8]}", address, folder, stack
        folder.mkdir()
        self.environment = environment | {"HOME": str(folder), "TMPDIR": str(folder)}
        ip("netns", "add", self.name)
        stack.callback(ip, "netns", "delete", self.name)
        self.ip("link", "set", "lo", "up")

    def ip(self, *words):
        return ip("-netns", self.name, *words)

    def bytes_sent(self):
        return json.loads(self.ip("-json", "-stats", "link", "show", "wire"))[0]["stats64"]["tx"]["bytes"]

    def start(self, name, *words):
        """Python, which ends with the test. Its output goes to `log(name)`."""
        command = ["ip", "netns", "exec", self.name, sys.executable, *map(str, words)]
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=log, stderr=log)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def run(self, name, *words):
        assert self.start(name, *words).wait(600) == 0, self.log(name)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()


@pytest.fixture
def hosts(tmp_path, repository, eventually):
    keys = tls_settings(True, tmp_path)
    environment = {
        name: value for name, value in os.environ.items() if name.startswith(("DASK_", "OPENBLAS"))
    }
    environment |= {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(repository),
        "AWS_ENDPOINT_URL": f"http://{FIRST}:9000",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": keys["tls_ca_file"],
        # How soon a silent host is given up; Dask allows no less.
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "15s",
    }
    for role in "client", "scheduler", "worker":
        for part in "cert", "key":
            environment[f"DASK_DISTRIBUTED__COMM__TLS__{role}__{part}".upper()] = keys[f"tls_{role}_{part}"]
    with ExitStack() as stack:
        first, second = both = [Host(own, tmp_path / own, environment, stack) for own in (FIRST, SECOND)]
        first.ip("link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", second.name)
        for host in both:
            host.ip("address", "add", f"{host.address}/30", "dev", "wire")
            host.ip("link", "set", "wire", "up")
        no_pages = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--protocol", "tls"]
        first.start("store", "-m", "moto.server", "-H", FIRST, "-p", 9000)
        first.start("scheduler", "-m", "distributed.cli.dask_scheduler", "--host", FIRST, *no_pages)
        for host in both:
            worker = [SCHEDULER, "--host", host.address, "--nthreads", 1, "--no-nanny", *no_pages]
            host.start("worker", "-m", "distributed.cli.dask_worker", *worker)
        eventually(lambda: all("Registered to" in host.log("worker") for host in both), 120)
        eventually(lambda: "Running on" in first.log("store"), 120)
        yield both


def bits(run):
    group = zarr.open_group(Path(run, "predictions.zarr"), mode="r")
    assert group.attrs["complete"]
    return {name: array[...].tobytes() for name, array in group.arrays()}


def test_two_hosts_give_the_bits_of_one_even_if_their_link_is_cut(hosts, tmp_path, eventually):
    first, second = hosts
    X, y = make_moons(ROWS, noise=0.15, random_state=0)
    zarr.create_array("X.zarr", data=X.astype(np.float32), chunks=(ROWS // 8, 2))
    labels = tmp_path / "labels.csv"
    labels.write_text("row,label\n" + "".join(f"{row},{y[row]}\n" for row in range(30)))
    first.run("put", "-c", COPY + "fs.put(sys.argv[1], 'bucket/X.zarr', recursive=True)", tmp_path / "X.zarr")
    fit = [
        "-m",
        "ecb_dask",
        "fit",
        "s3://bucket/X.zarr",
        "--labels",
        labels,
        *SETTINGS,
        "--scheduler",
        SCHEDULER,
    ]

    first.run("whole", *fit, "--out", "s3://bucket/whole")
    assert second.bytes_sent() > 10 * ROWS, "the second host did no share of the work"

    # Both cuts come when the second host holds results. Its worker outlives the first, and goes on. The
    # second lasts until the scheduler has given it up, so its part of the graph is lost.
    sent = second.bytes_sent()
    driver = first.start("cut", *fit, "--out", "s3://bucket/cut")
    eventually(lambda: second.bytes_sent() > 1.15 * sent or driver.poll() is not None)
    second.ip("link", "set", "wire", "down")
    time.sleep(2)
    second.ip("link", "set", "wire", "up")
    eventually(lambda: re.search(r"propagat\w+: started", first.log("cut")) or driver.poll() is not None)
    assert "Remove worker" not in first.log("scheduler")
    second.ip("link", "set", "wire", "down")
    eventually(
        lambda: any(SECOND in line for line in first.log("scheduler").split("\n") if "Remove worker" in line)
    )
    assert driver.poll() is None, first.log("cut")
    second.ip("link", "set", "wire", "up")
    assert driver.wait(600) == 0, first.log("cut")

    assert main(["fit", "X.zarr", "--labels", str(labels), *SETTINGS, "--workers", "0", "--out", "one"]) == 0
    get = "[fs.get(f'bucket/{run}/', f'{run}/', recursive=True) for run in ('whole', 'cut')]"
    first.run("get", "-c", COPY + get)
    assert len(bits("one")) >= 4
    for run in "whole", "cut":
        assert [name for name, own in bits(first.folder / run).items() if own != bits("one")[name]] == [], run

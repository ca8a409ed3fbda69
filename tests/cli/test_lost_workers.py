"""Workers are killed in every stage of one fit, which must end as an unbroken fit does."""

import os
import signal
from contextlib import suppress

import dask
import numpy as np
import pytest
import zarr
from dask.utils import key_split
from distributed import SchedulerPlugin

from ecb_dask import ECBClassifier
from ecb_dask.cluster.connection import connect
from ecb_dask.cluster.prefork import preforked_workers

pytestmark = pytest.mark.slow


class Killer(SchedulerPlugin):
    """Kills the worker that ends the nth task of each name, and every worker in the middle of the rounds."""

    def __init__(self, scheduler):
        self.scheduler, self.finished = scheduler, []
        names = ["sample", "landmark-gram", "clusters", "neighbours", "fit-view", "predict"]
        self.due = {(name, 1) for name in names} | {("update-scores", 3)}

    def transition(self, key, start, finish, *_, worker=None, **__):
        if (start, finish) != ("processing", "memory"):
            return
        self.finished.append(name := key_split(key))
        if (moment := (name, self.finished.count(name))) in self.due:
            self.due.remove(moment)
            for address, state in self.scheduler.workers.items():
                if address == worker or name == "update-scores":
                    with suppress(ProcessLookupError):
                        os.kill(state.pid, signal.SIGKILL)


@pytest.fixture
def hostile():
    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "0s"})  # as if restarts were slow
    with impatient, preforked_workers(), connect(workers=2) as client:
        client.cluster.scheduler.add_plugin(killer := Killer(client.cluster.scheduler))
        yield client, killer


def check(killer):
    assert not killer.due
    assert killer.finished.count("train-rbfn") == 1 + 7  # the start, and the learners


def test_the_command(blobs, tmp_path, command, hostile):
    client, killer = hostile
    keys = client.security.get_tls_config_for_role("client")
    settings = {"ca-file": keys["ca_file"], "client.cert": keys["cert"], "client.key": keys["key"]}
    with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in settings.items()}):
        assert command(*blobs.command(tmp_path, "--scheduler", client.scheduler.address)).code == 0
    blobs.assert_unbroken(tmp_path)
    check(killer)


def test_the_estimator(blobs, hostile):
    y = np.full(len(blobs.y), -1)
    y[blobs.rows] = blobs.y[blobs.rows]
    model = ECBClassifier(**blobs.summary(blobs.run)["parameters"]).fit(zarr.open_array(blobs.data), y)
    proba = model.label_distributions_.compute(optimize_graph=False)  # fused tasks lose their names
    np.testing.assert_array_equal(proba, blobs.read(blobs.run))
    check(hostile[1])

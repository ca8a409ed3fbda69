"""Whole fits whose pool has several blocks. A block is made to hold 1,000 rows."""

import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from dask.sizeof import sizeof
from dask.utils import key_split
from distributed import Client, LocalCluster, get_task_stream
from sklearn.datasets import make_moons

from ecb_dask import ECBClassifier
from ecb_dask.algorithms import settings
from ecb_dask.algorithms.embedding import landmarks
from ecb_dask.algorithms.graph import answers, large_pool, linking
from ecb_dask.algorithms.pipeline import fit_ecb
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, Rows, rows, tasks
from ecb_dask.inference.finish import predict_blocks
from ecb_dask.io.labels.classes import as_labels
from ecb_dask.workflow.checkpoints import CheckpointFolder

X, TRUTH = make_moons(4500, noise=0.1, random_state=0)
Y = np.where(np.arange(4500) % 150 == 0, TRUTH, -1)
QUICK = {"n_landmarks": 40, "sample_size": 200, "n_centers": 10, "n_estimators": 3, "random_state": 0}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(settings, "BLOCK_SCORES", 128 * 1000)


def fit(X=X, y=Y, **parameters):
    return ECBClassifier(**{**QUICK, "pool_size": None, **parameters}).fit(X, y)


def staged(stages, y=Y):
    data = replace(Rows.from_matrix(X), fingerprint="moons")
    labels = as_labels(y, len(y))
    _, fitted = ECBClassifier(**QUICK, pool_size=None)._fit_rows(data, labels, stages)
    return np.concatenate(
        [own.proba for own in stages.executor.compute(predict_blocks(data, fitted, labels))]
    )


def test_a_cluster_runs_the_out_of_core_search_and_gives_the_result_in_memory(client, tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(700, 2))
    with get_task_stream(client) as stream:
        model = fit(stored)
        proba = model.label_distributions_.compute()
    ran = Counter(key_split(record["key"]) for record in stream.data)
    assert min(ran[name] for name in ("regions", "route", "exchange", "propagate")) > 4
    assert model.model_.history.n_linked == len(X)
    assert np.mean(proba.argmax(axis=1) == TRUTH) > 0.99
    assert np.array_equal(proba, fit().label_distributions_)


@pytest.mark.slow
def test_auto_links_more_rows_where_that_removes_error():
    rng = np.random.default_rng(0)
    truth, angles = np.arange(6000) % 2, 36 * np.sqrt(rng.uniform(0.02, 1, 6000))
    spirals = (angles * np.exp(1j * (angles + np.pi * truth)))[:, None].view(float)
    X, y = spirals + rng.normal(0, 0.25, spirals.shape), np.where(np.arange(6000) < 200, truth, -1)
    small, large = (ECBClassifier(pool_size=size, random_state=0).fit(X, y) for size in (1000, "auto"))
    assert (small.model_.history.n_linked, large.model_.history.n_linked) == (1000, len(X))
    assert np.mean(large.transduction_ != truth) < 0.8 * np.mean(small.transduction_ != truth)
    assert np.mean(large.predict(X) != truth) < np.mean(large.transduction_ != truth) + 0.01
    low, high = large.error_interval_
    assert low <= np.mean(large.transduction_ != truth) <= high
    assert low < small.error_interval_[0] / 2


@pytest.mark.parametrize(("gap", "reason"), [(30, "no error left"), (0, "do not bear")])
def test_auto_says_why_it_links_no_more(gap, reason):
    X = np.random.default_rng(0).normal(size=(3000, 40))
    truth = (X[:, 0] > 0).astype(int)
    X[:, :20] += gap * truth[:, None]
    history = fit(X, np.where(np.arange(3000) < 80, truth, -1), pool_size="auto").model_.history
    assert history.n_linked == 1000
    assert reason in history.pool_limit


def test_rows_outside_the_pool_or_without_an_answer():
    holed = X.copy()
    holed[7::50, 0] = np.nan
    model = fit(holed, pool_size=2500, missing="skip")
    assert np.array_equal(np.flatnonzero(model.transduction_ == -1), np.arange(7, 4500, 50))
    assert np.mean(model.transduction_ == TRUTH) > 0.97
    assert model.model_.history.pool_limit == "pool_size was reached"


@pytest.mark.parametrize("pool_size", [1000, None])
def test_the_pool_s_rows_keep_the_graph_s_answers_and_others_get_the_model_s(pool_size):
    model = fit(pool_size=pool_size)
    differ = (model.label_distributions_ != model.predict_proba(X)).any(axis=1)[Y < 0]
    assert differ.mean() == pytest.approx((pool_size or len(X)) / len(X), abs=0.05)


def turning_objects(n_objects=10, n_poses=120):
    """Thin closed chains that pass near each other, as pictures of objects on a turntable do."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, n_poses, endpoint=False)[:, None] * np.arange(1, 5)
    waves = np.c_[np.sin(angles), np.cos(angles)]
    shared = rng.normal(size=(8, 12))
    chains = [waves @ (shared + 0.6 * rng.normal(size=(8, 12))) for _ in range(n_objects)]
    return np.vstack(chains), np.arange(n_objects).repeat(n_poses)


@pytest.mark.parametrize("data", [turning_objects(), (X[:2000], TRUTH[:2000])], ids=["chains", "moons"])
def test_one_block_and_many_give_the_same_error(data, monkeypatch):
    monkeypatch.setattr(settings, "BLOCK_SCORES", 2**24)
    (X, truth), stages = data, Stages(Executor())
    y = np.where(np.arange(len(X)) % 41 == 0, truth, -1)
    whole = np.mean(ECBClassifier(n_estimators=0, random_state=0).fit(X, y).transduction_ != truth)
    monkeypatch.setattr(large_pool, "rows_for_scores", lambda _: 400)
    rows, labels = Rows.from_matrix(X), as_labels(y, len(y))
    fitted = fit_ecb(stages, rows, labels, settings.Settings(n_estimators=0))
    proba = np.concatenate(
        [own.proba for own in stages.executor.compute(predict_blocks(rows, fitted, labels))]
    )
    assert len(stages.results["graph"][1].blocks) > 3
    assert np.mean(proba.argmax(axis=1) != truth) == pytest.approx(whole, abs=0.005)
    assert whole < 0.02


@pytest.mark.parametrize("hold", [np.asarray, da.from_array])
def test_an_evaluation_is_of_the_graph_s_answers(hold):
    model = fit(hold(X), n_landmarks=6, n_estimators=0)
    by_graph, by_model = (
        np.mean((np.asarray(own) != TRUTH)[Y < 0]) for own in (model.transduction_, model.predict(X))
    )
    assert by_graph != by_model
    assert model.evaluate(hold(X), TRUTH)["error"] == pytest.approx(by_graph)


def test_a_few_distinct_rows_that_repeat_without_end():
    repeated = np.arange(4500) % 6
    X = sp.csr_array(np.eye(20)[repeated] + np.eye(20)[10 + repeated % 2])
    model = fit(X, np.where(np.arange(4500) < 12, repeated % 2, -1))
    assert np.array_equal(model.transduction_, repeated % 2)


def test_the_graph_s_answers_meet_known_shares():
    X = np.random.default_rng(0).normal(size=(4500, 2))
    model = fit(X, np.where(np.arange(4500) < 40, X[:, 0] > 0, -1), class_prior=[0.7, 0.3])
    np.testing.assert_allclose(model.label_distributions_.mean(axis=0), [0.7, 0.3], atol=0.03)


def test_a_killed_fit_resumes_inside_the_graph_and_new_labels_reuse_it(tmp_path, monkeypatch):
    searched, search, allowed = [], linking._link_region, 3

    def counted(*arguments):
        if len(searched) == allowed:
            raise MemoryError
        searched.append(True)
        return search(*arguments)

    def stages():
        return Stages(Executor(n_jobs=1), CheckpointFolder(str(tmp_path)))

    unbroken = staged(Stages(Executor()))
    monkeypatch.setattr(linking, "_link_region", counted)
    with pytest.raises(MemoryError):
        staged(stages())
    allowed = None
    assert np.array_equal(staged(resumed := stages()), unbroken)
    assert len(searched) == len(resumed.results["graph"][1].blocks) > 3

    staged(again := stages(), np.where(np.arange(4500) % 140 == 0, TRUTH, -1))
    assert again.records["graph"].reused
    assert not again.records["propagation"].reused


@pytest.mark.slow
def test_tasks_grow_about_as_the_rows_do_and_none_holds_more(monkeypatch):
    def measure(n_rows):
        sizes = []

        def run(function, *arguments):
            result = function(*arguments)
            sizes.append(sizeof(arguments) + sizeof(result))
            return result

        monkeypatch.setattr(tasks, "_run", run)
        X, truth = make_moons(n_rows, noise=0.1, random_state=0)
        labels = as_labels(np.where(np.arange(n_rows) < 30, truth, -1), n_rows)
        ECBClassifier(**QUICK, pool_size=None)._fit_rows(
            Rows.from_matrix(X), labels, Stages(Executor(n_jobs=1))
        )
        return len(sizes), max(sizes)

    monkeypatch.setattr(answers, "TUNING", replace(landmarks.TUNING, groups=500))
    monkeypatch.setattr(rows, "MAX_BLOCK_ROWS", 512)
    monkeypatch.setattr(landmarks, "TUNING", replace(landmarks.TUNING, sample_rows=1000))
    (few, small), (many, large) = measure(6000), measure(24_000)
    assert many < 6 * few
    assert large < 1.25 * small


class Proxy:
    """Passes connections on to a port on loopback, until they are cut."""

    def __init__(self, port):
        self.listener, self.target = socket.create_server(("127.0.0.1", 0)), port
        self.address, self.sockets = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}", [self.listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.target))
                self.sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)

    def cut(self):
        for end in self.sockets:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


@pytest.mark.slow
def test_a_worker_that_is_cut_off_in_mid_propagation_changes_nothing(loopback, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        upwards, inwards = Proxy(int(cluster.scheduler_address.rpartition(":")[2])), Proxy(port)
        flags = {
            "--listen-address": f"tcp://127.0.0.1:{port}",
            "--contact-address": inwards.address,
            "--dashboard-address": "127.0.0.1:0",
            "--local-directory": tmp_path,
            "--nthreads": 1,
        }
        command = [sys.executable, "-m", "distributed.cli.dask_worker", upwards.address, "--no-nanny"]
        worker = subprocess.Popen([*command, *(f"{flag}={value}" for flag, value in flags.items())])
        lost = set()

        def cut(event):
            if event.stage == "propagation" and 0.65 < event.fraction < 1 and not lost:
                lost.update(map(key_split, client.has_what()[inwards.address]))
                upwards.cut()
                inwards.cut()

        try:
            client.wait_for_workers(2, timeout=120)
            found = staged(Stages(Executor(client), CheckpointFolder(str(tmp_path / "kept")), cut))
            assert inwards.address not in client.nthreads()
        finally:
            worker.kill()
            worker.wait()
    assert {"edges", "propagate"} <= lost
    assert np.array_equal(found, staged(Stages(Executor())))


def test_a_wrong_label_is_not_handed_on_to_the_repeat_of_its_row():
    given, wrong = np.where(np.arange(4500) < 300, TRUTH, -1), 1
    given[wrong] = 1 - TRUTH[wrong]
    model = fit(np.vstack([X, X[wrong]]), np.r_[given, -1])
    assert model.model_.assessment.graph_weight > 0.1
    assert model.transduction_[wrong] != TRUTH[wrong] == model.transduction_[-1]

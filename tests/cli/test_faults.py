"""Stop, kill or starve a run; the same command must then give the unbroken result."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import pytest

from benchmarks.common import runs
from ecb_dask.algorithms.boosting import rounds
from ecb_dask.algorithms.stages import Stages
from ecb_dask.io.results import predictions
from ecb_dask.workflow import fit
from ecb_dask.workflow.run import Run


def calls_to(monkeypatch, module, name, fails=lambda *_: False):
    """The arguments of each call that succeeds. One for which `fails` is true meets a full disk."""

    def spy(*arguments):
        if fails(*arguments):
            raise OSError(errno.ENOSPC, "No space left on device")
        calls.append(arguments)
        return function(*arguments)

    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, spy)
    return calls


def test_a_run_that_reaches_its_wall_time_resumes_where_it_stopped(blobs, tmp_path, command, monkeypatch):
    def stop_in_round_six(stages, event):
        if event.note.startswith("round 6"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Stages, "report", stop_in_round_six)
        code, _, err = command(*blobs.command(tmp_path))
    assert (code, err) == (75, "ecb: stopped; run the same command again to resume\n")

    trained = calls_to(monkeypatch, rounds, "train_round")
    assert command(*blobs.command(tmp_path)).code == 0
    assert 0 < len(trained) <= 7 - rounds.CHECKPOINT_ROUNDS
    assert blobs.reused(tmp_path) == set(blobs.summary(tmp_path)["stages"]) - {"rounds", "predict"}
    blobs.assert_unbroken(tmp_path)


def test_finished_blocks_and_the_last_result_outlast_a_full_disk(blobs, finished, command, monkeypatch):
    words = blobs.command(finished, "--seed", 1)
    with monkeypatch.context() as patch:
        patch.setattr("ecb_dask.blocks.executor.CPU_COUNT", 1)
        written = calls_to(patch, predictions, "_write_chunk", lambda *_: len(written) == 2)
        code, _, err = command(*words)
    assert code == 75
    assert "No space left on device; make room" in err
    blobs.assert_unbroken(finished)
    assert Run(finished).summary["seed"] == Run(finished).model.random_state == 0

    rest = calls_to(monkeypatch, predictions, "_write_chunk")
    assert command(*words).code == 0
    assert len(rest) == 1
    assert Run(finished).summary["seed"] == Run(finished).model.random_state == 1


def test_whole_predictions_wait_for_their_model(blobs, finished, command, monkeypatch):
    calls_to(monkeypatch, fit, "save", lambda *_: True)
    assert command(*blobs.command(finished, "--seed", 1)).code == 75
    blobs.assert_unbroken(finished)


def test_a_write_that_the_system_cuts_short(blobs, tmp_path, command):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    largest = max(path.stat().st_size for path in (blobs.run / "checkpoints").iterdir())
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest - 1, limits[1]))
    try:
        code = command(*blobs.command(tmp_path)).code
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code == 75
    assert command(*blobs.command(tmp_path)).code == 0
    assert "sample" in blobs.reused(tmp_path)
    blobs.assert_unbroken(tmp_path)


@pytest.mark.parametrize("stage", ["sample", "landmarks", "neighbours", "rounds"])
def test_only_the_stage_of_a_torn_checkpoint_is_redone(blobs, finished, command, stage):
    torn = max((finished / "checkpoints").glob(f"{stage}-*"))
    os.truncate(torn, torn.stat().st_size // 2)
    assert command(*blobs.command(finished)).code == 0
    assert blobs.reused(finished) == set(blobs.summary(finished)["stages"]) - {stage}
    blobs.assert_unbroken(finished)


def test_a_damaged_result_is_mended(blobs, finished, command):
    os.truncate(finished / "predictions.zarr/proba/c/1/0", 100)
    assert command(*blobs.command(finished)).code == 0
    blobs.assert_unbroken(finished)


def test_workers_that_never_arrive_end_in_a_message(blobs, loopback, tmp_path, refused):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, **loopback) as empty:
        words = blobs.command(tmp_path / "run", "--scheduler", empty.scheduler_address, "--worker-wait", 0.2)
        assert "--worker-wait" in refused(*words)


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_a_joined_cluster_that_goes_away_stops_the_fit(blobs, loopback, tmp_path, command, monkeypatch, lost):
    from distributed import LocalCluster

    def report(_, event):
        if (event.stage, event.state) == ("landmarks", "started"):
            cluster.sync((cluster.workers[0] if lost == "worker" else cluster.scheduler).close)

    monkeypatch.setattr(Stages, "report", report)
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "3s"})
    with impatient, LocalCluster(n_workers=1, processes=False, protocol="tcp", **loopback) as cluster:
        words = blobs.command(tmp_path, "--scheduler", cluster.scheduler_address, "--worker-wait", 3)
        code, _, err = command(*words)
        assert cluster.scheduler.no_workers_timeout is None
    assert code == 75
    assert ("no worker for 3 s" if lost == "worker" else "scheduler is gone") in err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "send", "number"),
    [
        ("rounds", os.kill, signal.SIGTERM),
        ("rounds", os.killpg, signal.SIGINT),
        (None, os.killpg, signal.SIGINT),
    ],
    ids=["SIGTERM", "Ctrl-C", "Ctrl-C at the start"],
)
def test_a_signal_stops_every_process(blobs, tmp_path, stage, send, number):
    words = blobs.command(tmp_path, "--workers", 2, "--set", "n_estimators=10000")
    run = runs.Fit(words[1:], tmp_path)
    if stage:
        run.wait_for(stage)
    while len(children := run.children()) < 2:
        time.sleep(0.05)
    send(run.process.pid, number)
    assert run.process.wait(10) == 75
    assert not runs.left_behind(children, 1)
    run.wait_for(None)
    assert "Traceback" not in "".join(run.log)
    assert run.log[-1].startswith("ecb: stopped")


@pytest.mark.slow
def test_the_run_outlives_its_fork_server(blobs, tmp_path):
    run = runs.Fit(blobs.command(tmp_path, "--workers", 2, "--worker-wait", 120)[1:], tmp_path)
    run.wait_for("neighbours")
    run.workers()[0].parent().kill()
    run.finish()
    blobs.assert_unbroken(tmp_path)


@pytest.mark.slow
def test_a_short_chaos_run():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "chaos", "--runs", "3"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| 1 | 0 | 0 | 0 | 0 | 0 |") == 3


def test_a_terminal_gets_a_bar_for_each_stage(blobs, finished, command, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    err = command(*blobs.command(finished)).err
    assert all(stage in err for stage in blobs.summary(finished)["stages"])
    assert "━" in err

"""The batch scripts and cluster files, on a real Slurm."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from sklearn.datasets import make_moons

from ecb_dask.cli import main
from ecb_dask.cluster.connection import connect
from ecb_dask.errors import InputError

pytestmark = pytest.mark.slow

SIZES = {"one_node": ["--cpus-per-task=3"], "many_nodes": ["--ntasks=3"], "driver": []}


class Job:
    def __init__(self, slurm, eventually, script, arguments):
        self.slurm, self.eventually = slurm, eventually
        self.id = slurm("sbatch", "--parsable", *SIZES[script.stem], script, *arguments)

    @property
    def log(self):
        file = Path(f"slurm-{self.id}.out")
        return file.read_text() if file.exists() else ""

    def field(self, name):
        return re.search(rf"\b{name}=(\S+)", self.slurm("scontrol", "show", "job", self.id))[1]

    def has_ended(self):
        return self.field("JobState") in ("COMPLETED", "FAILED", "CANCELLED")

    def await_log(self, pattern, times=1):
        self.eventually(lambda: len(re.findall(pattern, self.log)) >= times or self.has_ended())
        assert not self.has_ended(), self.log

    def warn_of_wall_time(self):
        self.slurm("scancel", "--batch", "--signal=TERM", self.id)

    def await_requeue(self):
        self.eventually(lambda: self.field("JobState") == "PENDING" or self.has_ended())
        assert not self.has_ended(), self.log
        # Slurm holds it for two minutes. Within the same second, the node would take it for the old attempt.
        self.slurm("scontrol", "update", f"JobId={self.id}", "StartTime=now+2")

    def end(self):
        self.eventually(self.has_ended)
        self.eventually(lambda: not self.slurm("squeue", "-h"))  # no worker's job is left
        return self.field("JobState"), int(self.field("Restarts"))


@pytest.fixture
def submit(slurm, eventually, repository):
    yield lambda name, *arguments: Job(
        slurm, eventually, repository / "pipelines" / f"{name}.sbatch", arguments
    )
    slurm("scancel", "--me")


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    """The arguments of a fit that lasts some seconds, and the probabilities of an unbroken run."""
    folder = tmp_path_factory.mktemp("problem")
    X, y = make_moons(20_000, noise=0.1, random_state=0)
    zarr.create_array(folder / "data.zarr", data=X, chunks=(5000, 2))
    np.save(folder / "labels.npy", np.where(np.arange(len(y)) < 60, y, -1))
    arguments = [folder / "data.zarr", "--labels", folder / "labels.npy", "--seed", "0"]
    assert main(["fit", *map(str, arguments), "--workers=0", f"--out={folder}/run"]) == 0
    return [*arguments, "--out", "run"], probabilities(folder / "run")


def probabilities(run):
    predictions = zarr.open_group(Path(run, "predictions.zarr"), mode="r")
    assert predictions.attrs["complete"]
    return predictions["proba"][:]


def processes_of(job_id):
    return [
        p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("SLURM_JOB_ID") == job_id
    ]


@pytest.mark.parametrize("name", ["one_node", "many_nodes"])
def test_a_signalled_job_requeues_and_ends_with_the_unbroken_result(name, submit, problem, listening):
    arguments, unbroken = problem
    job = submit(name, *arguments)
    job.await_log("landmarks.*done")
    assert set(listening(processes_of(job.id))) == {"127.0.0.1"}
    job.warn_of_wall_time()
    job.await_requeue()
    assert job.end() == ("COMPLETED", 1), job.log
    assert np.array_equal(probabilities("run"), unbroken)
    assert json.loads(Path("run/summary.json").read_text())["stages"]["landmarks"]["reused"]
    assert "Traceback" not in job.log
    assert not list(Path.home().glob(".cache/ecb-dask/*"))


def test_a_cancelled_worker_job_is_replaced(submit, slurm, problem, repository, listening, monkeypatch):
    arguments, unbroken = problem
    packaged = (repository / "cluster_configs" / "slurm.yaml").read_text()
    Path("slurm.yaml").write_text(re.sub(r"(?m)^(n_workers|cores): \d+", r"\1: 2", packaged))
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "2s")
    job = submit("driver", *arguments)
    job.await_log("landmarks.*done")
    (only_workers,) = slurm("squeue", "-h", "-o", "%i", "--name=dask-worker").split()
    assert set(listening(processes_of(job.id) + processes_of(only_workers))) == {"127.0.0.1"}
    slurm("scancel", only_workers)
    assert job.end() == ("COMPLETED", 0), job.log
    assert "Lost 1 of the workers' jobs" in job.log
    assert np.array_equal(probabilities("run"), unbroken)


@pytest.fixture
def endless_ecb(tmp_path, monkeypatch):
    """In place of a fit that never finishes, and takes a moment to stop."""
    script = tmp_path / "ecb"
    script.write_text(
        "#!/bin/bash\ntrap 'sleep 0.3; exit 75' TERM\necho working\nwhile :; do sleep 0.1; done\n"
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def test_requeues_are_bounded(submit, endless_ecb, monkeypatch):
    monkeypatch.setenv("ECB_MAX_REQUEUES", "1")
    job = submit("driver")
    job.await_log("working")
    job.warn_of_wall_time()
    job.await_requeue()
    job.await_log("working", times=2)
    job.warn_of_wall_time()
    assert job.end() == ("FAILED", 1)
    assert job.field("ExitCode") == "75:0"
    assert "no requeue is left" in job.log


def test_a_cancelled_job_stays_cancelled(submit, slurm, endless_ecb):
    job = submit("one_node")
    job.await_log("working")
    slurm("scancel", job.id)
    assert job.end() == ("CANCELLED", 0)


def test_bad_input_is_not_requeued(submit):
    job = submit("many_nodes", "missing.zarr", "--labels", "labels.csv", "--out", "run")
    assert job.end() == ("FAILED", 0)
    assert job.field("ExitCode") == "2:0"


@pytest.mark.parametrize(
    ("setting", "message"),
    [("queue: nowhere", "sbatch did not take.*partition"), ("job_extra_directives: [--hold]", "within 1 s")],
)
def test_workers_that_never_come(setting, message, slurm):
    Path("c.yaml").write_text(f"{{type: slurm, cores: 1, memory: 1GB, {setting}}}")
    with pytest.raises(InputError, match=message), connect(cluster_file="c.yaml", wait=1):
        pass
    assert not slurm("squeue", "-h", "--name=dask-worker")


def test_the_jobs_of_a_killed_driver_end_by_themselves(slurm, eventually):
    Path("c.yaml").write_text("{type: slurm, cores: 1, memory: 1GB}")
    driver = (
        "import os, ecb_dask.cluster.connection as c\n"
        "with c.connect(cluster_file='c.yaml'): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", driver]).returncode == -9
    eventually(lambda: not slurm("squeue", "-h"))

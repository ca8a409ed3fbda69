import re
import shlex
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import dask
import jsonschema
import psutil
import pytest
import yaml
from distributed.cli import dask_scheduler, dask_worker

from ecb_dask.cluster.configs import read_cluster_file
from ecb_dask.cluster.connection import connect
from ecb_dask.cluster.queues import empty_queue_cluster, import_jobqueue
from ecb_dask.errors import InputError

HEADERS = {
    "slurm": ["#SBATCH --cpus-per-task=4", "#SBATCH --mem=8G", "#SBATCH -t 02:00:00"],
    "pbs": ["#PBS -l select=1:ncpus=4:mem=7630MB", "#PBS -l walltime=02:00:00"],
    "sge": ["#$ -pe smp 4", "#$ -l h_vmem=2G", "#$ -l h_rt=02:00:00"],
    "lsf": ["#BSUB -n 4", "#BSUB -M 8000", "#BSUB -W 02:00"],
}
ON_LOOPBACK = {"scheduler_options": {"host": "127.0.0.1"}}
SMALL = {"cores": 1, "memory": "1GB"} | ON_LOOPBACK


@pytest.fixture(autouse=True)
def jobqueue_settings():
    import_jobqueue()  # before any test overrides one, since undoing that would drop them all


def worker_options(script, **environment):
    """Run the job script with `echo` for Python, and parse its last line as `dask worker` does."""
    shell = ["bash", "-ec", script.replace(sys.executable, "echo $NUMBA_NUM_THREADS $OMP_NUM_THREADS")]
    words = shlex.split(subprocess.check_output(shell, env=environment, text=True))
    assert words[:4] == ["1", "1", "-m", "distributed.cli.dask_worker"]
    return dask_worker.main.make_context("worker", words[4:]).params


@pytest.mark.parametrize("kind", HEADERS)
def test_the_job_script_of_each_packaged_file(kind, repository, listening):
    found, options = read_cluster_file(repository / "cluster_configs" / f"{kind}.yaml")
    assert (found, options.pop("n_workers")) == (kind, 8)
    with (
        dask.config.set({"jobqueue.lsf.lsf-units": "mb"}),
        empty_queue_cluster(kind, options | ON_LOOPBACK) as cluster,
    ):
        script = cluster.job_script()
        assert set(HEADERS[kind]) <= set(script.splitlines())
        worker = worker_options(script, TMPDIR="/node/scratch")
        assert (worker["n_workers"], worker["nthreads"]) == ("4", 1)
        assert worker["local_directory"] == "/node/scratch"
        assert worker["scheduler"].startswith("tls://")
        assert (worker["host"], worker["dashboard_address"]) == (socket.gethostname(), "127.0.0.1:0")
        assert "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES=[]" in script
        assert "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False" in script
        assert "dashboard" not in cluster.scheduler.services
        assert set(listening([psutil.Process()])) == {"127.0.0.1"}
        key = Path(worker["tls_key"])
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
    assert not key.parent.exists()


def test_the_file_and_the_site_override_the_defaults(tmp_path):
    (tmp_path / "c.yaml").write_text("{type: slurm, walltime: 12:00:00, security: false, processes: 1}")
    site = {"cores": 2, "memory": "2GB", "job-script-prologue": ["true site"], "local-directory": "/fast"}
    kind, options = read_cluster_file("c.yaml")
    with (
        dask.config.set({f"jobqueue.slurm.{name}": value for name, value in site.items()}),
        empty_queue_cluster(kind, options | ON_LOOPBACK) as cluster,
    ):
        script = cluster.job_script()
    assert {"#SBATCH -t 12:00:00", "true site"} <= set(script.splitlines())
    worker = worker_options(script)
    assert (worker["nthreads"], worker["local_directory"], worker["tls_key"]) == (2, "/fast", None)


def test_a_machine_that_cannot_submit(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "c.yaml").write_text(yaml.dump({"type": "pbs"} | SMALL))
    with pytest.raises(InputError, match="qsub did not take"), connect(cluster_file="c.yaml"):
        pass


def test_the_kubernetes_manifest_holds_commands_that_dask_takes(repository, tmp_path):
    (tmp_path / "tls.crt").touch(), (tmp_path / "tls.key").touch()
    manifest = yaml.safe_load((repository / "cluster_configs" / "kubernetes.yaml").read_text())
    parsed = {}
    for role, command in {"scheduler": dask_scheduler, "worker": dask_worker}.items():
        pod = manifest["spec"][role]["spec"]
        (container,) = pod["containers"]
        assert container["args"][:2] == ["dask", role]
        assert {m["name"] for m in container["volumeMounts"]} == {v["name"] for v in pod["volumes"]}
        words = [word.replace("/keys", str(tmp_path)) for word in container["args"][2:]]
        parsed[role] = command.main.make_context(role, words).params
        assert parsed[role]["tls_key"] == str(tmp_path / "tls.key")
    (port,) = manifest["spec"]["scheduler"]["service"]["ports"]
    assert parsed["worker"]["scheduler"] == f"tls://{manifest['metadata']['name']}-scheduler:{port['port']}"


def test_the_kubernetes_manifest_meets_the_operator_s_schema(repository):
    manifest = yaml.safe_load((repository / "cluster_configs" / "kubernetes.yaml").read_text())
    schema = yaml.safe_load(Path(__file__).with_name("daskcluster.schema.yaml").read_text())
    validator = jsonschema.Draft7Validator(schema)
    validator.validate(manifest)
    manifest["spec"]["worker"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = 1
    assert not validator.is_valid(manifest)


@pytest.mark.skipif(not shutil.which("csh"), reason="needs csh")
def test_the_grid_engine_script_starts_on_a_queue_whose_shell_is_csh(repository, tmp_path):
    def start(script):
        """As Grid Engine does: the shebang counts for nothing, and only -S names another shell."""
        (tmp_path / "job").write_text(script.replace(sys.executable, "echo $OMP_NUM_THREADS"))
        shell = re.search(r"^#\$ -S (\S+)", script, re.MULTILINE)
        return subprocess.run([shell[1] if shell else "csh", "job"], capture_output=True, text=True)

    _, options = read_cluster_file(repository / "cluster_configs" / "sge.yaml")
    del options["n_workers"]
    with empty_queue_cluster("sge", options | ON_LOOPBACK) as cluster:
        script = cluster.job_script()
    started = start(script)
    assert (started.returncode, started.stderr) == (0, "")
    assert started.stdout.startswith("1 -m distributed.cli.dask_worker tls://")
    assert start(script.replace("#$ -S", "#")).returncode != 0

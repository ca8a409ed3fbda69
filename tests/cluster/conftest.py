import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

PROGRAMS = ["munged", "mungekey", "slurmctld", "slurmd", "sbatch", "srun"]


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Clusters keep their keys in the home folder, and their logs in the current one."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def listening():
    def hosts(processes):
        sockets = [s for process in processes for s in process.net_connections()]
        return [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN]

    return hosts


@pytest.fixture(scope="session")
def eventually():
    def wait(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"still not so after {seconds} s"
            time.sleep(0.05)
        return value

    return wait


@pytest.fixture(scope="session")
def loopback_host_name():
    """Clusters that span nodes listen on the host name, so their tests stay on loopback only if it does."""
    host = socket.gethostname()
    if socket.gethostbyname(host) != "127.0.0.1":
        pytest.skip(f"the host name {host} does not resolve to 127.0.0.1")
    return host.partition(".")[0]


@pytest.fixture(scope="module")
def slurm(loopback_host_name, eventually):
    """A real one-node Slurm of this user's own. It gives a function that runs a command against it."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=path)]:
        pytest.skip(f"no {missing[0]}: apt-get install slurmctld slurmd slurm-client munge")

    def run(*command):
        return subprocess.run(
            list(map(str, command)), check=True, capture_output=True, text=True
        ).stdout.strip()

    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        )  # a socket's path is short
        folder.chmod(0o755)
        write_slurm_conf(folder, loopback_host_name)
        environment = stack.enter_context(pytest.MonkeyPatch.context())
        environment.setenv("PATH", path)
        environment.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).terminate)

        run("mungekey", "--create", f"--keyfile={folder}/munge.key-file")
        files = [
            f"--{name}={folder}/munge.{name}" for name in ("key-file", "socket", "pid-file", "seed-file")
        ]
        start("munged", "--foreground", *files)
        eventually((folder / "munge.socket").exists)
        start("slurmctld", "-D", "-c")
        start("slurmd", "-D")
        eventually(lambda: subprocess.getoutput("sinfo -h -o %T") == "idle")
        yield run
        run("scancel", "--me")
        eventually(lambda: not run("squeue", "-h"))


def write_slurm_conf(folder, host):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = one.getsockname()[1], other.getsockname()[1]
    user = getpass.getuser()
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost={host}(127.0.0.1)
        SlurmctldPort={ports[0]}
        SlurmdPort={ports[1]}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser={user}
        SlurmdUser={user}
        AuthInfo=socket={folder}/munge.socket
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        KillWait=10
        SelectType=select/cons_tres
        SelectTypeParameters=CR_Core_Memory
        SchedulerParameters=batch_sched_delay=0,sched_interval=1
        SlurmdParameters=config_overrides
        NodeName={host} NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000
        PartitionName=test Nodes=ALL Default=YES State=UP
    """)

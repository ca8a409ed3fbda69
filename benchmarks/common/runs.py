"""`ecb fit` as a process that can be watched, measured and killed."""

import json
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.common.measure import GB, Watch


class Fit:
    """`ecb fit` in a session of its own, so that all of its processes can be found."""

    def __init__(self, arguments: list[str], out: Path) -> None:
        command = [sys.executable, "-m", "ecb_dask", "fit", *arguments, "--out", str(out)]
        self.process = psutil.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        self.out, self.start = out, time.monotonic()
        self.log: list[str] = []
        self.begun: dict[str, float] = {}  # when each stage started, in seconds

    def wait_for(self, stage: str | None) -> None:
        for line in self.process.stderr:
            self.log.append(line)
            if line.rstrip().endswith(": started"):
                name = line.split()[2].rstrip(":")
                self.begun[name] = time.monotonic() - self.start
                if name == stage:
                    return

    def finish(self) -> dict:
        """The summary of a run that must succeed."""
        self.wait_for(None)
        if self.process.wait() != 0:
            raise RuntimeError(f"exit {self.process.returncode}:\n{''.join(self.log)}")
        return json.loads((self.out / "summary.json").read_text())

    def children(self) -> list[psutil.Process]:
        return self.process.children(recursive=True) if running(self.process) else []

    def workers(self) -> list[psutil.Process]:
        found = []
        for child in self.children():
            with suppress(psutil.NoSuchProcess):
                # A fork server's children are the workers; it has their command line, but is not one.
                forked = child.ppid() != self.process.pid
                if forked or "spawn_main" in " ".join(child.cmdline()):
                    found.append(child)
        return found


def running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def left_behind(processes: list[psutil.Process], seconds: float) -> list[psutil.Process]:
    """Those that still run after `seconds`. They are killed."""
    deadline = time.monotonic() + seconds
    while any(map(running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    left = list(filter(running, processes))
    for process in left:
        process.kill()
    return left


@dataclass(frozen=True)
class Measured:
    summary: dict
    seconds: float  # of the whole command
    core_seconds: float  # of all processes; a busy machine disturbs them less than it does the clock
    peak: float  # GB, of all processes together
    worker_peak: float  # GB, of the largest worker, or of the command itself if it has none
    restarts: int

    HEADER = ("seconds", "core-seconds", "peak GB", "a worker's peak GB", "restarts")

    @property
    def cost(self) -> tuple:
        """The cells under `HEADER`."""
        return self.seconds, self.core_seconds, self.peak, self.worker_peak, self.restarts

    @property
    def stages(self) -> dict[str, float]:
        return {name: record["seconds"] for name, record in self.summary["stages"].items()}


def add_fit_flags(flags: ArgumentParser, memory: str) -> None:
    flags.add_argument("--workers", type=int, default=2, help="of one thread each; 0 works on threads")
    flags.add_argument("--memory", default=memory, help="a worker's limit (%(default)s)")
    flags.add_argument("--no-tls", action="store_true", help="to see what TLS costs")
    flags.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="as for `ecb fit`")


def measure_fit(inputs: list[str], out: Path, args: Namespace) -> Measured:
    """Run `ecb fit` as the flags of `add_fit_flags` say. It reuses what an earlier fit left in `out`."""
    where = ["--workers", str(args.workers), *["--memory-per-worker", args.memory] * bool(args.workers)]
    if args.no_tls and args.workers:
        cluster = {"type": "local", "n_workers": args.workers, "memory_limit": args.memory, "security": False}
        (path := out.with_name("cluster.yaml")).write_text(json.dumps(cluster))
        where = ["--cluster", str(path)]
    fit, peaks, spent = Fit([*inputs, *(f"--set={own}" for own in args.set), *where], out), {}, {}

    def note_workers() -> None:
        spent.update({one.pid: sum(one.cpu_times()[:2]) for one in [fit.process, *fit.children()]})
        # Before the first stage a fork server has no children yet; small children are helpers.
        for child in fit.workers() if fit.begun else ():
            if (resident := child.memory_info().rss) > 50e6:
                peaks[child.pid] = max(resident, peaks.get(child.pid, 0))

    with Watch(fit.process, note_workers) as watch:
        summary = fit.finish()
    return Measured(
        summary,
        seconds=time.monotonic() - fit.start,
        core_seconds=sum(spent.values()),
        peak=watch.peak / GB,
        worker_peak=max(peaks.values(), default=watch.peak) / GB,
        restarts=max(len(peaks) - args.workers, 0),
    )

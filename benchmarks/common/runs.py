"""Made inputs, and `ecb fit` as a process that can be watched and killed."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import zarr
from sklearn.datasets import make_classification

ARRAYS = ("label", "proba", "confidence", "novelty")


def write_inputs(folder: Path, n_rows: int, n_features: int) -> list[str]:
    """Four overlapping classes with 40 labels. Returns the arguments of `ecb fit` that name them."""
    X, y = make_classification(
        n_rows, n_features, n_informative=6, n_redundant=0, n_classes=4, class_sep=2, random_state=0
    )
    zarr.create_array(folder / "X.zarr", data=X.astype(np.float32), chunks=(5000, n_features))
    rows = np.random.default_rng(0).choice(n_rows, 40, replace=False)
    (folder / "labels.csv").write_text("row,label\n" + "".join(f"{row},{y[row]}\n" for row in rows))
    return [str(folder / "X.zarr"), "--labels", str(folder / "labels.csv")]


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
        self.heard: list[float] = []  # when each line of the log came

    def wait_for(self, stage: str | None) -> None:
        for line in self.process.stderr:
            self.log.append(line)
            self.heard.append(time.monotonic() - self.start)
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


def content(predictions: Path) -> bytes | None:
    """Every bit of a result that says it is complete, or else None."""
    if not (predictions / "zarr.json").exists():
        return None
    group = zarr.open_group(predictions, mode="r")
    return b"".join(group[name][...].tobytes() for name in ARRAYS) if group.attrs.get("complete") else None

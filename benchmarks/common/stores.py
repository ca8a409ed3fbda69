"""Data sets as zarr stores in a work folder, written once, and `ecb fit` measured on them."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import zarr

from benchmarks.common.measure import Watch
from benchmarks.common.runs import Fit

CHUNK_BYTES = 12_800_000
RING_FEATURES, RINGS = 32, 4
WORKER_MEMORY = "1GB"


def add_work_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="keeps stores and runs")


def ring_rows(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Rings of radius 1 to 4 and spread 0.1, turned into 32 dimensions, with noise of 0.02 in all of them."""
    rng, n = np.random.default_rng([1, start]), stop - start
    plane = np.linalg.qr(np.random.default_rng(0).normal(size=(RING_FEATURES, 2)))[0].T
    rings, angles = rng.integers(RINGS, size=n), rng.uniform(0, 2 * np.pi, n)
    flat = rng.normal(rings + 1, 0.1)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    X = 0.02 * rng.standard_normal((n, RING_FEATURES), np.float32)
    X += flat.astype(np.float32) @ plane.astype(np.float32)
    return X, rings


def write_store(folder: Path, shape: tuple[int, int], make: Callable, classes: str = "i1") -> Path:
    """X.zarr and truth.zarr. `make(start, stop)` gives rows and their classes, with -1 where unknown."""
    if not (folder / "complete").exists():
        step = CHUNK_BYTES // (4 * shape[1])
        X = zarr.create_array(
            folder / "X.zarr", shape=shape, chunks=(step, shape[1]), dtype="f4", overwrite=True
        )
        y = zarr.create_array(
            folder / "truth.zarr", shape=shape[:1], chunks=(step,), dtype=classes, overwrite=True
        )

        def write(start: int) -> None:
            stop = min(start + step, shape[0])
            X[start:stop], y[start:stop] = make(start, stop)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, range(0, shape[0], step)))
        (folder / "complete").touch()
    return folder


def write_labels(store: Path, labelled: np.ndarray) -> Path:
    pairs = np.column_stack([labelled, zarr.open_array(store / "truth.zarr", mode="r")[labelled]])
    np.savetxt(store / "labels.csv", pairs, "%d", ",", header="row,label", comments="")
    return store


def rings_store(work: Path, n_rows: int) -> Path:
    labelled = np.random.default_rng(0).choice(n_rows, 100, replace=False)
    return write_labels(write_store(work / f"rings-{n_rows}", (n_rows, RING_FEATURES), ring_rows), labelled)


def given_labels(store: Path) -> np.ndarray:
    """Rows in the first column, classes in the second."""
    return np.loadtxt(store / "labels.csv", np.int64, delimiter=",", skiprows=1)


def read_plainly(store: Path) -> None:
    X = zarr.open_array(store / "X.zarr", mode="r")
    for start in range(0, X.shape[0], 10 * X.chunks[0]):
        X[start : start + 10 * X.chunks[0]]


@dataclass(frozen=True)
class Measured:
    rows: int
    seconds: float  # of the whole command
    fit_seconds: float  # without starting Python and the cluster
    peak: int  # bytes, of all processes
    restarts: int
    error: float
    stages: dict[str, float]
    n_linked: int | None = None
    worker_peak: int = 0  # bytes, of the largest worker
    longest_silence: float = 0  # seconds between two lines of progress
    core_seconds: float = 0  # of all processes; a busy machine disturbs them less than it does the clock

    @classmethod
    def last(cls, store: Path, workers: int = 2) -> "Measured":
        return cls(**json.loads((store / f"measured-{workers}.json").read_text()))


def fit_store(
    store: Path,
    workers: int = 2,
    settings: Sequence[str] = (),
    memory: str = WORKER_MEMORY,
    reuse: bool = False,
    keep: bool = False,
) -> Measured:
    """`ecb fit` on workers of one thread: from nothing, or with `reuse` where the last fit was kept."""
    out, seen, spent = store / "run", {}, {}
    if not reuse:
        shutil.rmtree(out, ignore_errors=True)
    inputs = [str(store / "X.zarr"), "--labels", str(store / "labels.csv"), *(f"--set={s}" for s in settings)]
    fit = Fit([*inputs, "--workers", str(workers), "--memory-per-worker", memory], out)

    def note_workers() -> None:
        spent.update({one.pid: sum(one.cpu_times()[:2]) for one in [fit.process, *fit.children()]})
        # Before the first stage a fork server has no children yet; small children are helpers.
        if fit.begun:
            for child in fit.workers():
                if (resident := child.memory_info().rss) > 50e6:
                    seen[child.pid] = max(resident, seen.get(child.pid, 0))

    with Watch(fit.process, note_workers) as watch:
        summary = fit.finish()
    measured = Measured(
        rows=summary["inputs"]["n_rows"],
        seconds=time.monotonic() - fit.start,
        fit_seconds=summary["seconds"],
        peak=watch.peak,
        restarts=len(seen) - workers,
        error=_error(store, out),
        stages={name: record["seconds"] for name, record in summary["stages"].items()},
        n_linked=summary.get("n_linked"),
        worker_peak=max(seen.values(), default=0),
        core_seconds=sum(spent.values()),
        longest_silence=float(np.diff([0, *fit.heard]).max()),
    )
    if not keep:
        shutil.rmtree(out)
    (store / f"measured-{workers}.json").write_text(json.dumps(asdict(measured)))
    return measured


def advised_memory(store: Path, settings: Sequence[str] = ()) -> str:
    """For a worker, by `--dry-run`."""
    inputs = [store / "X.zarr", "--labels", store / "labels.csv", *(f"--set={s}" for s in settings)]
    command = [sys.executable, "-m", "ecb_dask", "fit", *inputs, "--out", store / "dry", "--dry-run"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.search(r"worker memory +(.+) for each", said)[1].replace(" ", "")


def _error(store: Path, out: Path) -> float:
    predictions = zarr.open_group(out / "predictions.zarr", mode="r")
    truth = zarr.open_array(store / "truth.zarr", mode="r")[:]
    predicted = np.array(predictions.attrs["classes"], truth.dtype)[predictions["label"][:]]
    truth[given_labels(store)[:, 0]] = -1
    return float(np.mean(predicted[truth >= 0] != truth[truth >= 0]))

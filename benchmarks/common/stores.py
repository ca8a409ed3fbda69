"""Data sets as zarr stores in a work folder, written once, and `ecb fit` measured on them."""

import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zarr

from benchmarks.common.runs import Measured, measure_fit

CHUNK_BYTES = 12_800_000
RING_FEATURES, RINGS = 32, 4


def add_work_folder(flags: ArgumentParser) -> None:
    flags.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="keeps stores and runs")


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


def fit_store(store: Path, args: Namespace, reuse: bool = False) -> tuple[Measured, float]:
    """Measure `ecb fit`, from nothing or on the last fit's checkpoints, and return its error in % too."""
    out = store / "run"
    if not reuse:
        shutil.rmtree(out, ignore_errors=True)
    labels = ["--labels", str(store / "labels.csv")]
    return measure_fit([str(store / "X.zarr"), *labels], out, args), 100 * _error(store, out)


def _error(store: Path, out: Path) -> float:
    predictions = zarr.open_group(out / "predictions.zarr", mode="r")
    truth = zarr.open_array(store / "truth.zarr", mode="r")[:]
    predicted = np.array(predictions.attrs["classes"], truth.dtype)[predictions["label"][:]]
    truth[given_labels(store)[:, 0]] = -1
    return float(np.mean(predicted[truth >= 0] != truth[truth >= 0]))

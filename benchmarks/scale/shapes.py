"""Data that is large in other ways than its rows, each on 2 workers of the size that `--dry-run` advises.

python -m benchmarks shapes [classes] [labels] [group] [sparse]
"""

import re
import shutil
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import make_blobs

from benchmarks.common.datasets import hide
from benchmarks.common.measure import GB, table, timed
from benchmarks.common.stores import add_work_folder, advised_memory, fit_store, write_labels, write_store
from ecb_dask import ECBClassifier

HEADER = ["data", "seconds", "core-s", "error %", "silence s", "worker's peak GB", "advised", "restarts"]
GROUP_ROWS = 1000


def stored(folder: Path, X: np.ndarray, truth: np.ndarray, labelled: np.ndarray) -> Path:
    return write_labels(write_store(folder, X.shape, lambda a, b: (X[a:b], truth[a:b]), "i2"), labelled)


def line(name: str, store: Path, keep: bool = False) -> list:
    run = fit_store(store, memory=(advised := advised_memory(store)), keep=keep)
    return [
        name,
        run.seconds,
        run.core_seconds,
        100 * run.error,
        run.longest_silence,
        run.worker_peak / GB,
        advised,
        run.restarts,
    ]


def classes(work: Path) -> None:
    def one(count: int) -> list:
        X, truth = make_blobs(150_000, 64, centers=count, random_state=0)
        labelled = np.concatenate([np.flatnonzero(truth == name)[:3] for name in range(count)])
        return line(f"150,000 × 64, {count:,} classes", stored(work / f"classes-{count}", X, truth, labelled))

    table(HEADER, map(one, (100, 1000)))


def labels(work: Path) -> None:
    X, truth = make_blobs(1_000_000, 8, centers=10, cluster_std=3, random_state=0)
    table(
        HEADER, [line("1,000,000 × 8, 200,000 labels", stored(work / "labels", X, truth, np.arange(200_000)))]
    )


def group(work: Path) -> None:
    """The last rows are a tight group with no label, which the report and the suggestions should find."""
    X, truth = make_blobs(2_000_000, 8, centers=5, random_state=0)
    X[-GROUP_ROWS:], truth[-GROUP_ROWS:] = np.random.default_rng(0).normal(12, 0.2, (GROUP_ROWS, 8)), -1
    store = stored(work / "group", X, truth, np.arange(50))
    table(HEADER, [line("2,000,000 × 8, with a group of 1,000", store, keep=True)])

    run, command = store / "run", [sys.executable, "-m", "ecb_dask"]
    for name, out in (("suggest", "next.csv"), ("report", "report.html")):
        subprocess.run([*command, name, run, "--out", run / out], check=True, capture_output=True)
    rows = np.array([int(text.split(",")[0]) for text in (run / "next.csv").read_text().splitlines()[1:]])
    print("\nIts places among the suggestions:", *np.flatnonzero(rows >= len(X) - GROUP_ROWS) + 1)
    section = re.search(r'<section id="reach">(.*?)</section>', (run / "report.html").read_text(), re.DOTALL)[
        1
    ]
    print("The report:", *re.sub("<.*?>", " ", section).split())
    shutil.rmtree(run)


def sparse(_: Path) -> None:
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=1000)
    X = rng.normal(0, 0.2, (4, 12_000))[truth] + rng.normal(size=(1000, 12_000))
    X = (X * (rng.random(X.shape) < 0.5)).astype(np.float32)
    fit, y = ECBClassifier(random_state=0).fit, hide(truth, np.arange(100))
    dense, csr = (timed(fit, given, y, repeats=2).seconds for given in (X, sp.csr_array(X)))
    table(["in memory", "dense s", "CSR s", "×"], [["1,000 × 12,000, half full", dense, csr, csr / dense]])


CASES = {case.__name__: case for case in (classes, labels, group, sparse)}


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    flags.add_argument("cases", nargs="*", default=list(CASES))


def run(args: Namespace) -> None:
    for name in args.cases:
        CASES[name](args.work)

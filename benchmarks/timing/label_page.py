"""How long a key takes in the labelling page during a refit, and how soon 20 labels reach its suggestions.

    python -m benchmarks label-page [--set FILE.npz | --rows N]

FILE.npz holds X and y; without it, the rows are blobs. It needs Chromium.
"""

import shutil
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import sync_playwright
from sklearn.datasets import make_blobs

from benchmarks.common.measure import table
from ecb_dask.cli import cluster_flags
from ecb_dask.labelling.page import Page
from ecb_dask.workflow.job import InputFlags

FIRST, MORE = 300, 20
NO_FLAGS = Namespace(
    workers=None, memory_per_worker=None, scheduler=None, cluster=None, worker_wait=None, dashboard=False
)
# From the key to the first frame that holds another row.
TIMED_KEY = """async () => {
    const row = () => document.querySelector("[data-row]")?.dataset.row
    const before = row(), start = performance.now()
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "1", bubbles: true}))
    do await new Promise(requestAnimationFrame); while ([before, undefined].includes(row()))
    return (performance.now() - start) / 1000
}"""


def write_labels(path: Path, labels: dict[int, str]) -> None:
    path.write_text("row,label\n" + "".join(f"{row},{name}\n" for row, name in labels.items()))


def until(session, condition) -> None:
    while not condition():
        assert not session.failure, session.failure
        time.sleep(0.01)


def time_page(folder: Path, first: dict[int, str], more: dict[int, str]) -> tuple[float, list[float]]:
    (folder / "page").mkdir()
    write_labels(folder / "page/labels.csv", first)
    inputs = InputFlags(str(folder / "X.npy"), ())
    page = Page(
        inputs, str(folder / "page"), [], 1, 0, lambda own: cluster_flags.executor(NO_FLAGS, rows=own.rows)
    )
    with closing(page), sync_playwright() as driver:
        session = page._session
        until(session, lambda: session.n_batches == 1)
        start = time.perf_counter()
        session.deck.answer(more)
        until(session, lambda: session.n_batches == 2)
        turn = time.perf_counter() - start
        assert len(session.findings.labels.rows) == len(first) + len(more)

        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        tab = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        tab.goto(page.url)
        tab.wait_for_selector("[data-row]")
        keys: list[float] = []
        while len(keys) < 30:
            is_refitting = bool(session.doing)
            seconds = tab.evaluate(TIMED_KEY)
            keys += [seconds] * is_refitting
            time.sleep(0.1)
    return turn, keys


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--set", type=Path)
    flags.add_argument("--rows", type=int, default=1_000_000)


def run(args: Namespace) -> None:
    if args.set:
        X, y = (np.load(args.set)[name] for name in "Xy")
    else:
        X, y = make_blobs(args.rows, 50, centers=8, cluster_std=10, random_state=0)
    rows = np.random.default_rng(0).choice(len(y), FIRST + MORE, replace=False).tolist()
    first, more = ({row: str(y[row]) for row in own} for own in (rows[:FIRST], rows[FIRST:]))
    with TemporaryDirectory() as folder:
        np.save(f"{folder}/X.npy", X.astype("float32"))
        turn, keys = time_page(Path(folder), first, more)
        table(["seconds a key, during a refit", "95%", "most"], [np.percentile(keys, [50, 95, 100])])
        print(f"The page's turn took {turn:.1f} s.", flush=True)

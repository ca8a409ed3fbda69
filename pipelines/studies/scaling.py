"""The thesis's Figures 5.2 to 5.7: error and time against unlabelled rows, sample size and rounds."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.common.datasets import Data, load
from ecb_dask.blocks import Executor
from pipelines.studies.fits import Bench, Setting
from pipelines.studies.lab import Jobs, Lab, Record
from pipelines.studies.tables import DEFAULT, markdown

SETS, METHODS, UNUSED = ("secstr", "shuttle"), ("CBoost", "ECB", DEFAULT), ("labels",)
ROWS, SAMPLE, ROUNDS = "unlabelled rows", "sample size B", "rounds T"
THIN = {ROWS: (1000, 4000, 32000), SAMPLE: (100, 400, 1500), ROUNDS: (0, 5, 20, 100)}
FULL = {
    ROWS: (500, 1000, 2000, 4000, 8000, 16000, 32000, 64000),
    SAMPLE: (50, 100, 200, 500, 1000, 1500, 3000),
    ROUNDS: (0, 1, 2, 5, 10, 20, 50, 100, 200),
}
N_LABELS, TESTED, THIN_ROUNDS, THIN_ROWS = 100, 0.1, 20, 4000


def run(lab: Lab, executor: Executor) -> None:
    jobs = Jobs()
    for name in lab.sets or SETS:
        for split in range(lab.splits or (5 if lab.full else 1)):
            jobs.add(_curves, lab, name, split)
    records = jobs.run(executor)
    means = records.groupby(["data", "against", "method", "value"], sort=False)[["error", "seconds"]].mean()
    means = means.assign(error=100 * means.error).reset_index()
    _figure(means).savefig(lab.out / "scaling.png", dpi=80)
    header = ["data", "against", "method", "value", "error %", "CPU seconds"]
    lab.publish("scaling", records, markdown(header, list(means.itertuples(index=False))))


def _points(lab: Lab, most: int) -> Iterator[tuple[str, int, str, int, Setting]]:
    """What is varied and its value, the method, the number of unlabelled rows, and the setting."""
    grid, rounds, usual = (FULL, 200, most) if lab.full else (THIN, THIN_ROUNDS, min(THIN_ROWS, most))
    for size in sorted({min(size, most) for size in grid[ROWS]}):
        yield ROWS, size, "ECB", size, {"n_estimators": rounds}
        yield ROWS, size, DEFAULT, size, {}
        if size <= usual:
            yield ROWS, size, "CBoost", size, {"n_estimators": rounds, "partition": "lsc"}
    for size in grid[SAMPLE]:
        yield SAMPLE, size, "ECB", usual, {"n_estimators": rounds, "sample_size": size}
    for count in grid[ROUNDS]:
        yield ROUNDS, count, "ECB", usual, {"n_estimators": count, "sample_size": 100}


def _curves(lab: Lab, name: str, split: int) -> list[Record]:
    data = load(lab.data, name)
    labelled = np.sort(data.splits[N_LABELS][split])
    others = np.random.default_rng(split).permutation(np.delete(np.arange(len(data.y)), labelled))
    tested, unlabelled = np.split(others, [int(TESTED * len(others))])
    records = []
    for against, value, method, size, setting in _points(lab, len(unlabelled)):
        if method in (lab.methods or METHODS):
            work = partial(_timed, data, method, setting, labelled, unlabelled[:size], tested)
            found = lab.remember(name, ("scaling", method, setting, split, size), work)
            records.append(
                {"data": name, "against": against, "value": value, "method": method, "split": split, **found}
            )
    return records


def _timed(
    data: Data,
    method: str,
    setting: Setting,
    labelled: np.ndarray,
    unlabelled: np.ndarray,
    tested: np.ndarray,
) -> Record:
    """A fit that shares nothing. The time is the process's, so a worker must run one task at once."""
    bench, start = Bench(data.X, data.y, np.union1d(labelled, unlabelled)), time.process_time()
    estimator = bench.fit(method, setting, labelled)
    seconds = time.process_time() - start
    return {"error": bench.mistakes(estimator, tested) / len(tested), "seconds": seconds}


def _figure(means: pd.DataFrame) -> Figure:
    names = means.data.unique()
    figure = Figure(figsize=(11, 5 * len(names)), layout="constrained")
    for name, part in zip(names, figure.subfigures(len(names), squeeze=False)[:, 0], strict=True):
        part.suptitle(name, fontweight="bold")
        panels = dict(
            zip((ROWS, SAMPLE, ROUNDS), part.subplots(2, 3, sharex="col", sharey="row").T, strict=True)
        )
        for (against, method), own in means[means.data == name].groupby(["against", "method"]):
            for panel, column in zip(panels[against], ("error", "seconds"), strict=True):
                panel.plot(own.value, own[column], "o-", color=f"C{METHODS.index(method)}", label=method)
        for against, (_, lower) in panels.items():
            lower.set(xlabel=against, xscale="linear" if against == ROUNDS else "log", ylim=(0, None))
        panels[ROWS][0].set_ylabel("error on unseen rows, %")
        panels[ROWS][1].set_ylabel("CPU seconds")
        panels[ROWS][1].legend()
    return figure

"""The time to save one more label, and to open the record, in a run with very many.

    python -m benchmarks label-record [--rows N] [--labels N]

The rows have ids. The labels come from one file, or each from a save of its own, as on the page. The peer for
a save is a bare append and fsync on the same disk, and for opening it is pandas on the labels as a CSV.
"""

import gc
import os
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.common.measure import table, timed
from ecb_dask.labelling.project import Project
from ecb_dask.workflow.folder import RunFolder
from ecb_dask.workflow.job import InputFlags
from ecb_dask.workflow.record import table as run_table
from ecb_dask.workflow.record.record import Record
from ecb_dask.workflow.record.state import PAGE

SAVES = 50


def bare_append(path: Path) -> None:
    with path.open("ab", buffering=0) as file:
        file.write(b"x" * 200)
        os.fsync(file.fileno())


def measure(folder: Path, data: str, rows: list[int], one_by_one: bool) -> tuple[object, ...]:
    folder.mkdir()
    labels = {row: f"class {row % 10}" for row in rows[SAVES:]}
    if not one_by_one:
        pd.DataFrame({"row": list(labels), "label": list(labels.values())}).to_csv(folder / "labels.csv")
    project = Project(RunFolder(str(folder)), InputFlags(data, ()))
    record, identities = project.record, project.identify(rows)
    if one_by_one:
        with patch("os.fsync"):  # only to fill the record sooner
            for row, name in labels.items():
                record.identify({row: identities[row]})
                record.give(PAGE, {row: name})
                run_table.save(record, added=[row])
    else:
        (folder / "labels.csv").unlink()
        run_table.save(record, start=True)
    project.sheet.labels = record.names()
    start = time.process_time()
    saves = [timed(project.sheet.update, {row: "class 0"}).seconds for row in rows[:SAVES]]
    busy = (time.process_time() - start) / SAVES
    corrections = [timed(project.sheet.update, {row: "class 1"}).seconds for row in rows[:5]]
    bare = np.median([timed(bare_append, folder / "bare").seconds for _ in range(SAVES)])
    opening = timed(Record, str(folder))[1:]
    assert len(Record(str(folder)).names()) == len(pd.read_csv(folder / "labels.csv")) == len(rows)
    milliseconds = 1000 * np.array([np.median(saves), max(saves), busy, bare, np.median(corrections)])
    name = "one by one" if one_by_one else "one file"
    return name, *milliseconds, *opening, timed(pd.read_csv, folder / "labels.csv").seconds


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--rows", type=int, default=1_000_000)
    flags.add_argument("--labels", type=int, default=100_000)


def run(args: Namespace) -> None:
    gc.set_threshold(50_000)  # as the `ecb` command does
    rng = np.random.default_rng(0)
    rows = rng.choice(args.rows, args.labels + SAVES, replace=False).tolist()
    with TemporaryDirectory() as folder:
        frame = pd.DataFrame(rng.normal(size=(args.rows, 8)).astype("float32")).add_prefix("x")
        frame.assign(id=[f"s{row}" for row in range(args.rows)]).to_parquet(data := f"{folder}/data.parquet")
        lines = [measure(Path(folder, str(way)), data, rows, way) for way in (False, True)]
    table(
        [
            "labels from",
            "ms a save",
            "longest",
            "mean CPU",
            "bare append",
            "ms a correction",
            "s to open",
            "of CPU",
            "pandas",
        ],
        lines,
    )

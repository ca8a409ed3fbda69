"""A projection to a billion rows on 100 workers, from the times that `rings` left.

    python -m benchmarks rings --rows 500000 5000000
    python -m benchmarks billion [--rows 1000000000] [--workers 100] [--measured 500000 5000000]

The job's real task graphs are built on an empty array and given to a scheduler with no workers. Where the
pipeline needs a result to go on, it gets that of the same step in a small fit.
"""

import json
import os
import pickle
import time
import warnings
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import numpy as np
import zarr
from distributed import Client, LocalCluster

from benchmarks.common.measure import GB, Watch, table, timed
from benchmarks.common.stores import RING_FEATURES, add_work_folder, given_labels, rings_store
from ecb_dask import ECBClassifier
from ecb_dask.algorithms.graph.pool import Membership
from ecb_dask.algorithms.stages import Stages
from ecb_dask.blocks import Executor, block_bounds, share, task
from ecb_dask.errors import InputWarning
from ecb_dask.io.data.readers import open_data
from ecb_dask.io.results.checksums import FILES_A_TASK
from ecb_dask.io.results.predictions import write_predictions
from ecb_dask.models.labels import Labels

SMALL_ROWS = 200_000  # enough to fill the pool, so that the steps are the same
TIMED_TASKS = 2000
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@dataclass
class Recorder(Executor):
    results: list = field(default_factory=list)

    def compute(self, wanted, watch=()):
        self.results.append(super().compute(wanted, watch))
        return self.results[-1]


@dataclass
class Rehearsal(Executor):
    """Has `idle`'s scheduler take in each graph, and answers with recorded results."""

    idle: Client | None = None
    results: list = field(default_factory=list)
    stage: str = ""
    tasks: dict = field(default_factory=lambda: defaultdict(int))
    sizes: dict = field(default_factory=lambda: defaultdict(int))
    overhead: dict = field(default_factory=lambda: defaultdict(float))  # seconds that a real run lacks

    def span(self, name):
        self.stage = name
        return super().span(name)

    def compute(self, wanted, watch=()):
        self.persist(wanted)
        # The last result is that of the predictions, which a large job writes in many waves.
        return self.results.pop(0) if len(self.results) > 1 else self.results[0]

    def persist(self, wanted, watch=()):
        if not wanted:
            return []
        held = self.idle.cluster.scheduler.tasks
        kept = self.idle.persist(list(wanted), optimize_graph=False)
        _wait(lambda: all(lazy.key in held and held[lazy.key].state != "released" for lazy in wanted))
        start = time.perf_counter()
        self.tasks[self.stage] += len(held)
        self.sizes[self.stage] += len(pickle.dumps([state.run_spec for state in list(held.values())]))
        del kept
        _wait(lambda: not held)
        self.overhead[self.stage] += time.perf_counter() - start
        return [share(None) for _ in wanted]


def _wait(done) -> None:
    while not done():
        time.sleep(0.01)


def run_job(data: Path, pairs: np.ndarray, executor: Executor) -> Stages:
    dataset, stages = open_data(str(data)), Stages(executor)
    classes, codes = np.unique(pairs[:, 1], return_inverse=True)
    labels = Labels(pairs[:, 0], codes.astype(np.int32), classes)
    # Among a billion rows no label is in the pool, and the small fit's results must have the same shapes.
    with patch.object(Membership, "holds", lambda _, rows: np.zeros(len(rows), bool)):
        model = ECBClassifier(random_state=0)._fit_rows(dataset.rows, labels, stages)[1].model
    with stages.stage("predict"):
        write_predictions(str(data.with_name("rehearsal.zarr")), dataset, model, classes, executor, labels)
    return stages


def seconds_a_task() -> float:
    """Of the scheduler's core, which is in this process, to see a task through."""
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        tasks = [task("nothing", abs, i) for i in range(TIMED_TASKS)]
        return timed(Executor(client).persist, tasks).core_seconds / TIMED_TASKS


def rehearse(work: Path, n_rows: int) -> tuple[Rehearsal, Stages, int]:
    small, recorder = rings_store(work, SMALL_ROWS), Recorder()
    pairs = np.array(sorted(given_labels(small).tolist()))
    run_job(small / "X.zarr", pairs, recorder)

    empty, chunks = work / "empty" / "X.zarr", zarr.open_array(small / "X.zarr").chunks
    zarr.create_array(empty, shape=(n_rows, RING_FEATURES), chunks=chunks, dtype="f4", overwrite=True)
    pairs[:, 0] = pairs[:, 0] * n_rows // SMALL_ROWS
    warnings.simplefilter("ignore", InputWarning)  # of the missing chunks
    warnings.filterwarnings("ignore", "Sending large graph")  # the table gives the sizes
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster) as client, Watch() as watch:
        rehearsal = Rehearsal(idle=client, results=recorder.results)
        return rehearsal, run_job(empty, pairs, rehearsal), watch.peak


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    flags.add_argument("--rows", type=int, default=10**9)
    flags.add_argument("--workers", type=int, default=100)
    flags.add_argument("--measured", type=int, nargs=2, default=[500_000, 5_000_000], metavar="ROWS")


def run(args: Namespace) -> None:
    paths = (args.work / f"rings-{rows}/run/summary.json" for rows in args.measured)
    low, high = (json.loads(path.read_text()) for path in paths)
    rehearsal, stages, peak = rehearse(args.work, args.rows)
    each = seconds_a_task()
    # The rehearsal writes no chunk, so it lacks the tasks that check the four files of each, and its input.
    n_blocks = len(block_bounds(args.rows, RING_FEATURES)) - 1
    rehearsal.tasks["predict"] += 5 * n_blocks // FILES_A_TASK

    lines = []
    for name, record in stages.records.items():
        short, long = (summary["stages"][name]["seconds"] for summary in (low, high))
        slope = max(long - short, 0) / (args.measured[1] - args.measured[0])
        fixed = max(short - slope * args.measured[0], 0)
        building, scheduling = record.seconds - rehearsal.overhead[name], each * rehearsal.tasks[name]
        working = slope * args.rows * (high["n_workers"] or os.cpu_count()) / args.workers
        total = fixed + building + max(scheduling, working)
        lines.append(
            (
                name,
                rehearsal.tasks[name],
                rehearsal.sizes[name] / 1e6,
                fixed,
                building,
                scheduling,
                working,
                total,
            )
        )
    lines.append(("all", *(sum(column) for column in list(zip(*lines, strict=True))[1:])))
    header = [
        "stage",
        "tasks",
        "graphs, MB",
        "fixed s",
        "building s",
        "scheduling s",
        "workers' s",
        "projected s",
    ]
    table(header, lines)
    serial = dict(
        zip(["the steps of fixed size", "building graphs", "scheduling"], lines[-1][3:6], strict=True)
    )
    print(
        f"\nA projection for {args.rows:,} rows on {args.workers} workers, if the storage keeps up. "
        "A stage takes its fixed time, the building and submitting of its graphs, and the longer of the "
        f"scheduler's time ({1e3 * each:.2f} ms a task) and the workers'. Driver and scheduler together "
        f"peaked at {peak / GB:.2f} GB. The largest serial part is {max(serial, key=serial.get)}."
    )

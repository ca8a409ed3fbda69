"""Kill a worker, the driver or everything, and compare the result with an unbroken run's.

    python -m benchmarks chaos [--runs 50] [--seed 0] [--large-pool]

The moment is a random point of a random stage, start-up among them. Every other run starts in a folder that
holds an earlier result, which must stay readable.
"""

import os
import shutil
import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zarr
from sklearn.datasets import make_classification

from benchmarks.common.measure import table
from benchmarks.common.runs import Fit, left_behind, running
from ecb_dask.workflow.run import Run

ARRAYS = ("label", "proba", "confidence", "novelty")
VICTIMS = ("a worker", "the driver", "everything")
START_UP = "start-up"
SETTINGS = ["--set", "structure=lsc", "--set", "n_estimators=12", "--set", "n_landmarks=200"]
LARGE_POOL = ["--set=pool_size=None", "--set=n_neighbors=6", "--set=n_estimators=7", "--set=n_centers=50"]


def write_inputs(folder: Path, n_rows: int, n_features: int) -> list[str]:
    """Four overlapping classes with 40 labels. Returns the arguments of `ecb fit` that name them."""
    X, y = make_classification(
        n_rows, n_features, n_informative=6, n_redundant=0, n_classes=4, class_sep=2, random_state=0
    )
    zarr.create_array(folder / "X.zarr", data=X.astype(np.float32), chunks=(5000, n_features))
    rows = np.random.default_rng(0).choice(n_rows, 40, replace=False)
    (folder / "labels.csv").write_text("row,label\n" + "".join(f"{row},{y[row]}\n" for row in rows))
    return [str(folder / "X.zarr"), "--labels", str(folder / "labels.csv")]


def content(predictions: Path) -> bytes | None:
    """Every bit of a result that says it is complete, or else None."""
    if not (predictions / "zarr.json").exists():
        return None
    group = zarr.open_group(predictions, mode="r")
    return b"".join(group[name][...].tobytes() for name in ARRAYS) if group.attrs.get("complete") else None


def strike(fit: Fit, victim: str, stage: str, delay: float, rng: np.random.Generator) -> bool:
    """Whether the victim was there to be killed."""
    if stage != START_UP:
        fit.wait_for(stage)
    time.sleep(delay)
    targets = fit.workers() if victim == "a worker" else [fit.process]
    if not targets or not running(fit.process):
        return False
    if victim == "everything":
        os.killpg(fit.process.pid, signal.SIGKILL)
    else:
        fit.killed_with = fit.children()
        targets[rng.integers(len(targets))].kill()
    return True


def faults(fit: Fit, arguments: list[str], victim: str, whole: bytes, earlier: bytes | None) -> list[str]:
    """What went wrong after the kill, on the way to the end of the run."""
    found = []
    if victim != "a worker":
        fit.process.wait()
        if victim == "the driver" and left_behind(fit.killed_with, 60):
            found.append("processes left")
        if any(content(path) not in (None, whole, earlier) for path in fit.out.rglob("predictions.zarr")):
            found.append("partial but complete")
        if earlier and content(Path(Run(fit.out).predictions.path)) not in (whole, earlier):
            found.append("earlier result lost")
        fit.wait_for(None)
        done = {line.split()[2].rstrip(":") for line in fit.log if ": done in" in line}
        stages = Fit(arguments, fit.out).finish()["stages"]
        if redone := [name for name in done if not stages[name]["reused"]]:
            found.append("stage redone")
            print("redone:", *redone, file=sys.stderr)
    else:
        fit.finish()
    return found if content(fit.out / "predictions.zarr") == whole else [*found, "different"]


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--runs", type=int, default=50)
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--large-pool", action="store_true", help="link 220,000 rows, in several blocks")


def run(args: Namespace) -> None:
    rng, counts = np.random.default_rng(args.seed), Counter()
    with TemporaryDirectory() as name:
        folder = Path(name)
        inputs = [*write_inputs(folder, 220_000 if args.large_pool else 14_000, 8), *SETTINGS]
        inputs += LARGE_POOL if args.large_pool else []
        arguments = [*inputs, "--workers", "2", "--seed", "0"]  # or a refit would keep the earlier seed
        Fit([*inputs, "--workers", "0", "--seed", "1"], folder / "earlier").finish()
        unbroken = Fit(arguments, folder / "unbroken")
        seconds = {name: stage["seconds"] for name, stage in unbroken.finish()["stages"].items()}
        seconds[START_UP] = min(unbroken.begun.values())
        seconds["predict"] *= 2  # to reach the saving of the model, and the swap
        whole, earlier = (content(folder / name / "predictions.zarr") for name in ("unbroken", "earlier"))
        assert None not in (whole, earlier)
        assert whole != earlier

        for number in range(args.runs):
            victim, out, landed = VICTIMS[number % 3], folder / "run", False
            while not landed:
                shutil.rmtree(out, ignore_errors=True)
                if number % 2:
                    shutil.copytree(folder / "earlier", out)
                stage = str(rng.choice(list(seconds)))
                delay = rng.uniform(0, seconds[stage])
                fit = Fit(arguments, out)
                if not (landed := strike(fit, victim, stage, delay, rng)):
                    fit.finish()
            try:
                found = faults(fit, arguments, victim, whole, earlier if number % 2 else None)
            except RuntimeError as error:
                print(error, file=sys.stderr)
                found = ["different"]
            counts.update((victim, outcome) for outcome in ["runs", *found])
            print(f"{number + 1}: {victim}, {delay:.2f} s into {stage}:", *found or ["ok"], file=sys.stderr)

    columns = [
        "runs",
        "different",
        "partial but complete",
        "earlier result lost",
        "stage redone",
        "processes left",
    ]
    table(["killed", *columns], ([victim, *(counts[victim, own] for own in columns)] for victim in VICTIMS))
    sys.exit(counts.total() != args.runs)

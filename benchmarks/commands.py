"""One turn of labelling on small data, as typed: `ecb fit`, `ecb suggest`, and `ecb fit` with more labels.

    python benchmarks/commands.py --peer FOLDER

FOLDER is a checkout of another version. The two take turns, and the quickest call of each counts.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import parser, table
from sklearn.datasets import make_blobs

COMMANDS = {
    "fit": ["fit", "X.npy", "--out", "{run}", "--labels", "first.csv"],
    "suggest": ["suggest", "{run}"],
    "fit, with 20 more labels": ["fit", "X.npy", "--out", "{run}", "--labels", "first.csv", "more.csv"],
}


def call(version: Path, words: list[str], folder: str) -> float:
    environment = os.environ | {"PYTHONPATH": str(version.resolve())}
    start = time.perf_counter()
    command = [sys.executable, "-m", "ecb_dask", *words]
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--peer", type=Path, required=True)
    flags.add_argument("--rows", type=int, default=10_000)
    flags.add_argument("--repeats", type=int, default=3)
    args = flags.parse_args()
    X, y = make_blobs(args.rows, 50, centers=8, cluster_std=10, random_state=0)
    versions = Path(__file__).parents[1], args.peer

    seconds = np.empty((args.repeats, len(COMMANDS), len(versions)))
    with TemporaryDirectory() as folder:
        np.save(f"{folder}/X.npy", X.astype("float32"))
        for name, rows in {"first": range(100), "more": range(100, 120)}.items():
            Path(folder, f"{name}.csv").write_text("row,label\n" + "".join(f"{i},{y[i]}\n" for i in rows))
        for repeat, step, version in np.ndindex(seconds.shape):
            words = [word.format(run=f"run-{repeat}-{version}") for word in [*COMMANDS.values()][step]]
            seconds[repeat, step, version] = call(versions[version], words, folder)
    quickest = zip(COMMANDS, seconds.min(axis=0), strict=True)
    table(["seconds", "this", "peer", "times as quick"], [(n, a, b, b / a) for n, (a, b) in quickest])


if __name__ == "__main__":
    main()

"""Small work: fits of 1,500 rows with 100 labels, and the command's start.

    python benchmarks/small.py --data FOLDER [--peer MODULE:CLASS]

The peer is any estimator that has `transduction_`. Each is timed on one fit a set, after one to warm up.
"""

import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
from datasets import hide, load
from measure import parser, table, timed

from ecb_dask import ECBClassifier

HEAVY = ("dask", "sklearn", "pynndescent")


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--sets", nargs="+", default=["g241c", "g241d", "digit1", "usps", "coil"])
    flags.add_argument("--peer", default="sklearn.semi_supervised:LabelSpreading")
    args = flags.parse_args()
    makers = lambda: ECBClassifier(random_state=0), resolve_name(args.peer)

    def seconds(name: str) -> list[float]:
        data = load(args.data, name)
        return [timed(make().fit, data.X, hide(data.y, data.splits[100][0])).seconds for make in makers]

    seconds("bci")
    times = {name: seconds(name) for name in args.sets}
    times["together"] = np.sum(list(times.values()), axis=0)
    imported = "pynndescent" in sys.modules
    table(["seconds", "ECBClassifier", args.peer, "ratio"], [(n, a, b, a / b) for n, (a, b) in times.items()])

    command = [sys.executable, "-X", "importtime", "-m", "ecb_dask", "--help"]
    call = timed(subprocess.run, command, capture_output=True, text=True, check=True, repeats=3)
    modules = {line.rpartition("|")[2].strip() for line in call.value.stderr.splitlines()}
    print(f"\nThe fits imported pynndescent: {imported}.")
    print(f"`ecb --help` takes {call.seconds:.2f} s; of {HEAVY} it imports {sorted(modules & set(HEAVY))}.")


if __name__ == "__main__":
    main()

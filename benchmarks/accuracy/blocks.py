"""The error when a small set's graph is cut into blocks, as a large set's is.

    python -m benchmarks blocks --data FOLDER [--sets coil coil20] [--block-rows 400] [--splits 5]

Size should choose only where the work runs, so the two errors should agree. The default sets have classes
that are thin chains, which a cut harms most. Each set gets its largest number of labels.
"""

from argparse import ArgumentParser, Namespace
from unittest.mock import patch

import numpy as np

from benchmarks.common.datasets import add_data_folder, hide, load
from benchmarks.common.measure import error, table
from benchmarks.common.refits import Refits
from ecb_dask.algorithms.graph import large_pool


def line(name: str, args: Namespace) -> list:
    data = load(args.data, name)
    refits, splits, n_blocks = Refits(data.X), data.splits[max(data.splits)][: args.splits], []

    def mean_error() -> float:
        errors = []
        for labelled in splits:
            errors.append(error(refits.fit(hide(data.y, labelled)).transduction_, data.y, labelled))
            if "graph" in refits.stages.results:
                n_blocks.append(len(refits.stages.results["graph"][1].blocks))
        return 100 * np.mean(errors)

    whole = mean_error()
    with patch.object(large_pool, "rows_for_scores", lambda _: args.block_rows):
        cut = mean_error()
    return [name, f"{whole:.2f}", f"{cut:.2f}", max(n_blocks, default=1)]


def add_flags(flags: ArgumentParser) -> None:
    add_data_folder(flags)
    flags.add_argument("--sets", nargs="+", default=["coil", "coil20"])
    flags.add_argument("--block-rows", type=int, default=400, help="the most rows in a block")
    flags.add_argument("--splits", type=int, default=5)


def run(args: Namespace) -> None:
    table(["set", "error %, one block", "several", "blocks"], (line(name, args) for name in args.sets))

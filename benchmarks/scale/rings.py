"""The time and memory of `ecb fit` as the rows grow, from zarr to zarr.

    python -m benchmarks rings [--rows 500000 5000000] [--workers 2] [--no-tls]

The data is four rings in 32 features, with 100 labels. Every ring has labels, so few rows should be novel.
The peer is one plain read of the store.
"""

from argparse import ArgumentParser, Namespace

from benchmarks.common.measure import table, timed
from benchmarks.common.runs import Measured, add_fit_flags
from benchmarks.common.stores import add_work_folder, fit_store, read_plainly, rings_store


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    add_fit_flags(flags, memory="1GB")
    flags.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])


def run(args: Namespace) -> None:
    runs = []

    def line(n_rows: int) -> list:
        store = rings_store(args.work, n_rows)
        read = timed(read_plainly, store).seconds
        measured, error = fit_store(store, args)
        runs.append(measured)
        return [n_rows, *measured.cost, read, error, 100 * measured.summary["n_novel"] / n_rows]

    table(["rows", *Measured.HEADER, "plain read, s", "error %", "novel %"], map(line, args.rows))
    stages = [own.stages | {"start-up and the rest": own.seconds - sum(own.stages.values())} for own in runs]
    table(
        ["seconds", *(f"{n_rows:,} rows" for n_rows in args.rows)],
        ([name, *(own.get(name, "") for own in stages)] for name in stages[-1]),
    )

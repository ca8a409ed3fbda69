"""Time and memory against rows: `ecb fit` on four rings, from zarr to zarr, on 2 workers of 1 GB.

python -m benchmarks rings [--rows 500000 5000000 50000000] [--plot rings.png]
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchmarks.common.measure import GB, table, timed
from benchmarks.common.stores import (
    RING_FEATURES,
    Measured,
    add_work_folder,
    fit_store,
    read_plainly,
    rings_store,
)


def plot(runs: list[Measured], reads: list[float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, rows = Figure((9, 3.4), dpi=130, layout="constrained"), [run.rows for run in runs]
    clock, memory = figure.subplots(1, 2)
    clock.loglog(rows, [run.seconds for run in runs], "o-", label="ecb fit, start-up included")
    clock.loglog(rows, reads, "o--", color="grey", label="one plain read")
    clock.set(ylabel="seconds", title="Time")
    memory.semilogx(rows, [run.peak / GB for run in runs], "o-", label="peak of all processes")
    memory.semilogx(rows, [4 * RING_FEATURES * n / GB for n in rows], "o--", color="grey", label="the array")
    memory.set(ylabel="GB", title="Memory", ylim=(0, None))
    for axes in (clock, memory):
        axes.set_xticks(rows, [f"{n / 1e6:g}" for n in rows])
        axes.set_xticks([], minor=True)
        axes.set_xlabel("million rows")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(path)


def add_flags(flags: ArgumentParser) -> None:
    add_work_folder(flags)
    flags.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000, 50_000_000])
    flags.add_argument("--plot", type=Path)


def run(args: Namespace) -> None:
    runs, reads = [], []

    def lines():
        for n_rows in args.rows:
            store = rings_store(args.work, n_rows)
            reads.append(read := timed(read_plainly, store).seconds)
            runs.append(run := fit_store(store))
            growth = run.seconds / runs[-2].seconds if len(runs) > 1 else ""
            yield (
                n_rows,
                run.seconds,
                growth,
                read,
                run.seconds / read,
                run.peak / GB,
                run.restarts,
                100 * run.error,
            )

    table(
        ["rows", "seconds", "× the line above", "plain read", "× the read", "peak GB", "restarts", "error %"],
        lines(),
    )
    table(
        ["stage", *(f"{run.rows:,} rows" for run in runs)],
        [
            *([name, *(run.stages[name] for run in runs)] for name in runs[0].stages),
            ["start-up and the rest", *(run.seconds - sum(run.stages.values()) for run in runs)],
        ],
    )
    if args.plot:
        plot(runs, reads, args.plot)

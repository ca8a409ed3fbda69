"""Repeat one of the papers' studies, and write its tables and figures."""

import argparse
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from ecb_dask.blocks import Executor
from ecb_dask.cluster.connection import connect
from ecb_dask.errors import InputError
from pipelines.studies.lab import Lab

STUDIES = ("toys", "transductive", "inductive", "scaling", "graph")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.studies", description=__doc__)
    add = parser.add_argument
    add("study", choices=STUDIES)
    add("--data", type=Path, default=Path("data"), help="the folder of NAME.npz files (default: data)")
    add("--out", type=Path, default=Path("results"), help="run again with the same folder to resume")
    add("--full", action="store_true", help="the papers' whole grids, splits and folds")
    add("--sets", nargs="+", default=(), metavar="NAME", help="only these data sets")
    add("--methods", nargs="+", default=(), metavar="NAME", help="only these methods")
    add("--labels", nargs="+", type=_count, default=(), help="only these numbers, or percentages, of labels")
    add("--splits", type=_count, help="how many splits or folds")
    add(
        "--workers",
        type=_count,
        help="start a local cluster; by default, this process runs one fit at a time",
    )
    add("--scheduler", metavar="ADDRESS", help="use a running cluster")
    add("--cluster", metavar="FILE", help="start the cluster that this file describes")
    args = parser.parse_args(argv)

    study = import_module(f"pipelines.studies.{args.study}")
    for name in args.sets or study.SETS:
        if not (args.data / f"{name}.npz").is_file():
            parser.error(f"{args.data} has no {name}.npz; docs/benchmarks.md says where each set comes from")
    for option in study.UNUSED:
        if getattr(args, option):
            parser.error(f"--{option} does not apply to the {args.study} study")
    if not set(args.methods) <= set(study.METHODS):
        parser.error(f"--methods takes any of: {', '.join(study.METHODS)}")
    args.out.mkdir(parents=True, exist_ok=True)
    lab = Lab(
        args.data.resolve(), args.out.resolve(), args.full, args.sets, args.methods, args.labels, args.splits
    )
    where = {"workers": args.workers, "scheduler": args.scheduler, "cluster_file": args.cluster}
    try:
        with connect(**where) if any(where.values()) else nullcontext() as client:
            study.run(lab, Executor(client, n_jobs=1))
    except InputError as error:
        parser.error(str(error))


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


if __name__ == "__main__":
    main()

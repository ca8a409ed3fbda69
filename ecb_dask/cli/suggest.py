"""Name the rows most worth labelling next, as a table with an empty `label` column.

Once filled in, the table is one more --labels file. Before there is any label, give DATA in place of RUN.
Chosen labels bias the error estimate; --random draws rows for an honest audit.
"""

import argparse
import sys

from ecb_dask.cli import cluster_flags, data_flags
from ecb_dask.cli.fit import seed
from ecb_dask.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="RUN|DATA", help="the folder of a finished `ecb fit`, or data with no labels yet")
    add("-n", type=int, default=20, help="how many rows (20)")
    add("--random", action="store_true", help="draw them uniformly, for `ecb evaluate --truth`")
    add("--out", metavar="FILE", help="a new .csv file, in place of standard output")
    add("--seed", type=seed, default=0, metavar="N", help="fixes the choice (0)")
    data_flags.add_data_arguments(parser)
    cluster_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.io.locations import exists, locate
    from ecb_dask.workflow import files
    from ecb_dask.workflow.suggest import as_csv, open_source, suggestion_table

    if args.n < 1:
        raise InputError(f"-n is {args.n}; ask for 1 row or more")
    if args.out and not args.out.lower().endswith(".csv"):
        raise InputError(f"the table is CSV, so end --out {args.out} in .csv")
    if args.out and exists(locate(args.out)):
        raise InputError(f"{args.out} is there already, and may hold labels; choose a new --out")
    dataset, estimator = open_source(args.source, args.features, args.id, args.encoding)
    with cluster_flags.executor(args, [dataset.path]) as executor:
        table = suggestion_table(dataset, estimator, args.n, args.random, executor, args.seed)
    if args.out:
        # Without the byte-order mark, a spreadsheet takes UTF-8 for its own code page.
        files.write(locate(args.out), as_csv(table, for_spreadsheet=True).encode("utf-8-sig"))
    else:
        sys.stdout.write(as_csv(table, for_spreadsheet=False))
    print(_next_step(args, fitted=estimator is not None), file=sys.stderr)


def _next_step(args: argparse.Namespace, fitted: bool) -> str:
    table = args.out or "TABLE.csv"
    if args.random and fitted:
        return f"Fill in every label, and run `ecb evaluate {args.source} --truth {table}`."
    step = f"Fill in the labels, and add {table} to the --labels of `ecb fit`."
    return step if args.random else f"{step} Chosen labels bias the error estimate; --random gives an audit."

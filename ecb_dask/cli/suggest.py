"""Name the rows most worth labelling next, as a table with an empty `label` column.

Once filled in, the table is one more --labels file. Before there is any label, give DATA in place of RUN.
--audit draws rows for `ecb evaluate --truth` instead, from which the error is known with a guarantee.
"""

import argparse
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ecb_dask.cli import cluster_flags, data_flags
from ecb_dask.cli.fit import seed
from ecb_dask.cli.review_flags import add_show_argument, open_run
from ecb_dask.errors import InputError

if TYPE_CHECKING:
    from ecb_dask.workflow.identifiers import Columns
    from ecb_dask.workflow.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="RUN|DATA",
        help="the --out of `ecb fit` or `predict`, or data with no labels yet",
    )
    add("-n", type=int, help="how many rows (20; 300 with --audit)")
    draw = parser.add_mutually_exclusive_group().add_argument
    draw("--audit", action="store_true", help="draw an audit, stratified by answer and confidence")
    draw("--random", action="store_true", help="draw rows uniformly; from a run, that is an audit too")
    draw("--like", metavar="CLASS", help="find more rows like those that are labelled CLASS")
    add(
        "--labels",
        nargs="+",
        action="extend",
        help="with DATA and --like: the labels, which may be of one class",
    )
    add_show_argument(parser)
    add(
        "--out",
        metavar="FILE",
        help="a new .csv, .gpkg for a GIS, or .json for Label Studio (standard output)",
    )
    add("--seed", type=seed, default=0, metavar="N", help="fixes the choice (0)")
    data_flags.add_data_arguments(parser)
    data_flags.add_embed_arguments(parser)
    cluster_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.algorithms.stages import Stages
    from ecb_dask.estimators.progress import live_progress
    from ecb_dask.io.data.readers import open_data
    from ecb_dask.io.locations import locate
    from ecb_dask.review.audit.audits import AUDIT_ROWS
    from ecb_dask.workflow import files, suggest
    from ecb_dask.workflow.identifiers import shown_columns
    from ecb_dask.workflow.point_layer import PointLayer

    n = args.n if args.n is not None else AUDIT_ROWS if args.audit else 20
    if n < 1:
        raise InputError(f"-n is {n}; ask for 1 row or more")
    if args.out:
        _check_out(args.out)
    if not suggest.is_run(args.source):
        if bool(args.like) != bool(args.labels):
            raise InputError("with DATA, --like and --labels go together: the labels show what to look for")
        if args.embed_model and not args.embed:
            raise InputError("--embed-model has nothing to embed; give --embed COLUMN")
        dataset = open_data(
            args.source, args.features, args.id, args.encoding, labels=args.labels or (), embed=args.embed
        )
        fitted, labels = (
            None,
            args.like and suggest.labels_to_match(args.labels, dataset, args.like, args.encoding),
        )
    elif args.labels or args.embed or args.embed_model:
        raise InputError(f"the run in {args.source} has its labels and vectors; drop --labels and --embed")
    elif args.features or args.id or args.encoding:
        raise InputError(
            f"the run in {args.source} knows how to read its data; drop --features, --id and --encoding"
        )
    else:
        fitted = open_run(args.source, args)[0]
        dataset, labels = fitted.dataset(), fitted.model.labels_
    if args.audit and fitted is None:
        raise InputError(f"{args.source} is not a run, so it has no answers to audit; run `ecb fit` first")
    shown, is_audit = shown_columns(dataset, args.show), fitted is not None and (args.audit or args.random)
    layer = PointLayer(dataset) if args.out and args.out.lower().endswith(".gpkg") else None
    with (
        _scratch(args) as scratch,
        cluster_flags.executor(args, [dataset.path], scratch, dataset.rows) as executor,
    ):
        if fitted is not None and is_audit:
            rows, about = suggest.audit_rows(fitted, n, args.audit, executor, args.seed)
        else:
            with live_progress(bool(args.embed), executor.client) as progress:
                among = suggest.features_of(
                    dataset, fitted, args.embed_model, Stages(executor, progress=progress), scratch
                )
            if args.like:
                rows, about = suggest.rows_like(among, labels, fitted, args.like, n, executor, args.seed)
            else:
                rows, about = suggest.suggested_rows(among, fitted, n, args.random, executor, args.seed)
        contents = suggest.row_contents(rows, dataset, shown, executor)
        table = suggest.table_to_fill(rows, about, contents, dataset, executor)
    drawn = table
    if fitted is not None and fitted.has_new_rows:
        table = suggest.by_file(table, dataset)
    if not args.out:
        sys.stdout.write(suggest.as_csv(table, for_spreadsheet=False))
    elif layer:
        files.write(locate(args.out), layer.encode(table, "audit" if is_audit else "suggestions"))
    elif args.out.lower().endswith(".json"):
        _write_tasks(args.out, rows.tolist(), table, list(contents), fitted, is_audit)
    else:
        # Without the byte-order mark, a spreadsheet takes UTF-8 for its own code page.
        files.write(locate(args.out), suggest.as_csv(table, for_spreadsheet=True).encode("utf-8-sig"))
    if fitted is not None and is_audit and len(rows):
        suggest.keep_audit(fitted, drawn, args.out and locate(args.out))
    print(_next_step(args, is_audit, fitted is not None and fitted.has_new_rows), file=sys.stderr)


def _scratch(args: argparse.Namespace) -> AbstractContextManager[Any]:
    """Make a folder for the vectors of data that has no run, in the working folder, which workers share."""
    return TemporaryDirectory(prefix=".ecb-", dir=os.getcwd()) if args.embed else nullcontext()


def _check_out(out: str) -> None:
    from ecb_dask.io.locations import exists, locate

    if not out.lower().endswith((".csv", ".gpkg", ".json")):
        raise InputError(
            f"end --out {out} in .csv for a table, .gpkg for points, or .json for Label Studio's tasks"
        )
    if exists(locate(out)):
        raise InputError(f"{out} is there already, and may hold labels; choose a new --out")
    if out.lower().endswith(".json") and exists(locate(_interface_path(out))):
        raise InputError(
            f"{_interface_path(out)}, for the tasks' interface, is there already; choose a new --out"
        )


def _interface_path(out: str) -> str:
    return f"{out[: -len('.json')]}.xml"


def _write_tasks(
    out: str, rows: list[int], table: "Columns", contents: list[str], fitted: "Run | None", is_audit: bool
) -> None:
    from ecb_dask.io.locations import locate
    from ecb_dask.workflow import files, label_studio

    guesses = None if fitted is None or is_audit else label_studio.guesses_at(fitted.predictions, rows)
    classes = ["first class", "second class"] if fitted is None else fitted.predictions.classes
    files.write(locate(out), label_studio.as_tasks(table, contents, guesses).encode())
    files.write(locate(_interface_path(out)), label_studio.interface(classes).encode())
    naming = ", once you have named your classes in it" if fitted is None else ""
    print(f"In Label Studio, import {out}; {_interface_path(out)} is its interface{naming}.", file=sys.stderr)


def _next_step(args: argparse.Namespace, is_audit: bool, are_new: bool) -> str:
    table = "its export" if args.out and args.out.lower().endswith(".json") else args.out or "TABLE.csv"
    if is_audit and table == args.out:  # The run finds the file by itself.
        return (
            f"Fill in every label in {table}, keep the audit column, and run `ecb evaluate {args.source}`. "
            "A refit before then ends the guarantee."
        )
    if is_audit:
        return (
            f"Fill in every label, keep the audit column, and run `ecb evaluate {args.source} --truth` with "
            f"{table}. A refit before then ends the guarantee."
        )
    if args.labels:
        return f"Fill in the labels, the wrong rows too, and add {table} to --labels to search again."
    step = f"Fill in the labels, and add {table} to the --labels of `ecb fit`."
    if are_new:
        step += " As its DATA, give a pattern, such as 'day-*.csv', of the old files and the new."
    return step if args.random else f"{step} The fit only estimates its error; --audit measures it."

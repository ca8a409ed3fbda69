"""Write a run's labels as CSV, Parquet, AnnData or GeoTIFF, with the data's ids and the classes' names."""

import argparse
from os.path import realpath
from typing import TYPE_CHECKING

from ecb_dask.cli import cluster_flags
from ecb_dask.cli.review_flags import (
    add_show_argument,
    add_truth_arguments,
    check_truth_arguments,
    open_run,
    read_truth,
)
from ecb_dask.errors import InputError

if TYPE_CHECKING:
    from ecb_dask.io.results.export import Export
    from ecb_dask.workflow.record.record import Record
    from ecb_dask.workflow.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", help="the --out of a finished `ecb fit` or `ecb predict`")
    add("--out", metavar="FILE", required=True, help="ends in .csv, .tsv, .parquet, .h5ad or .tif")
    add("--issues", action="store_true", help="write the doubtful labels instead, likeliest mistake first")
    add_show_argument(parser)
    look = parser.add_mutually_exclusive_group().add_argument
    look("--palette", action="store_true", help="give a .tif colours and class names, as QGIS shows them")
    look(
        "--band",
        choices=["label", "confidence", "novelty", "proba"],
        default="label",
        help="what a .tif holds (label); proba has a band a class",
    )
    add("--min-confidence", type=probability, default=0.0, metavar="P", help="give less sure rows no label")
    add(
        "--max-error",
        type=float,
        metavar="P",
        help="keep only answers of which an audit proves at most P wrong",
    )
    add_truth_arguments(parser, "a filled-in audit, for --max-error (the run's own)")
    cluster_flags.add_arguments(parser)


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"give a probability from 0 to 1, not {text}")
    return float(text)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.io.locations import exists, locate
    from ecb_dask.io.results.export import Export, check_vacant
    from ecb_dask.io.results.predictions import Predictions
    from ecb_dask.workflow.identifiers import shown_columns
    from ecb_dask.workflow.run import NEW_SUMMARY

    _check_flags(args)
    if args.issues:
        return _write_issues(args)
    folder, out, promise = locate(args.folder), locate(args.out), None
    if exists(f"{folder}/zarr.json") and not exists(f"{folder}/{NEW_SUMMARY}"):
        if args.show or args.max_error is not None:
            raise InputError(f"--show and --max-error need more than the bare predictions in {args.folder}")
        export = Export(Predictions(folder), args.min_confidence)
    else:
        fitted, record = open_run(args.folder, args)
        export, inputs = Export(fitted.predictions, args.min_confidence), fitted.summary["inputs"]
        export.legend = [
            (class_.key - 1, class_.colour) for class_ in record.legend(export.predictions.classes)
        ]
        check_vacant(out, [inputs["data"], *inputs["labels"], *inputs.get("weak", ()), *record.sources])
        if out.lower().endswith(".h5ad"):
            export.data, export.summary = fitted.dataset(), fitted.summary
            if realpath(out) in (realpath(getattr(export.data.ids, "path", "")), realpath(export.data.path)):
                raise InputError(f"{out} is the run's data; choose another --out.")
        if args.show:
            export.shown = shown_columns(fitted.dataset(), args.show)
        if args.max_error is not None:
            promise = _limit_error(export, fitted, record, args)
    export.band, export.palette = args.band, args.palette
    export.write(out)
    print(
        f"Wrote {export.predictions.n_rows:,} rows to {args.out}, {export.n_labelled:,} of them with a label."
    )
    if promise:
        print(promise)


def _write_issues(args: argparse.Namespace) -> None:
    from ecb_dask.cli.text import count
    from ecb_dask.io.locations import locate
    from ecb_dask.workflow.issues import write_issues

    fitted = open_run(args.folder, args)[0]
    dataset = fitted.dataset()
    with cluster_flags.executor(args, [dataset.path, fitted.path], rows=dataset.rows) as executor:
        n_issues = write_issues(fitted, dataset, locate(args.out), args.show, executor)
    print(f"Wrote {count(n_issues, 'doubtful label')} to {args.out}, the likeliest mistake first.")


def _check_flags(args: argparse.Namespace) -> None:
    if args.issues and (
        args.palette or args.band != "label" or args.min_confidence or args.max_error is not None
    ):
        raise InputError(
            "--issues writes no answers; drop --palette, --band, --min-confidence and --max-error"
        )
    if args.truth and args.max_error is None:
        raise InputError("--max-error and --truth go together: the audit is there to prove that error")
    if args.max_error is not None and args.min_confidence:
        raise InputError("--max-error finds the least confidence itself; drop --min-confidence")
    check_truth_arguments(args)


def _limit_error(export: "Export", fitted: "Run", record: "Record", args: argparse.Namespace) -> str:
    """Set the export's threshold, and say what it promises."""
    from ecb_dask.blocks import Executor
    from ecb_dask.review.audit.wording import promise

    evaluation = read_truth(args, fitted, record, fitted.dataset(), Executor())
    threshold = evaluation.threshold(args.max_error)
    export.min_confidence, export.given = threshold.confidence, evaluation.result.labels.rows
    return promise(threshold, evaluation.result.population.size, args.max_error)

"""Write one page that says what a run found, and how far to trust it.

The page needs no network and no other file, so it can be mailed.
"""

import argparse
import warnings

from ecb_dask.cli import cluster_flags
from ecb_dask.cli.review_flags import (
    add_show_argument,
    add_truth_arguments,
    check_truth_arguments,
    open_run,
    read_truth,
)
from ecb_dask.errors import InputError, InputWarning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the --out of `ecb fit` or `ecb predict`")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="new, or an earlier report (RUN/report.html, or OUT.report.html)",
    )
    add_show_argument(parser)
    add_truth_arguments(parser, "true labels, whose findings then lead the page (the run's own audit)")
    cluster_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.io.locations import locate, require
    from ecb_dask.workflow.identifiers import shown_columns

    require("matplotlib")
    from ecb_dask.report import check_target, write_report

    check_truth_arguments(args)
    fitted, record = open_run(args.folder, args)
    # The output of `ecb predict` is a zarr group, which holds nothing else and is replaced whole.
    target = locate(args.out or f"{fitted.path}{'.' if fitted.has_new_rows else '/'}report.html")
    check_target(target)
    try:
        dataset = fitted.dataset()
    except InputError as error:
        if args.truth or args.show:
            raise
        warnings.warn(f"the report will have no map: {error}", InputWarning, stacklevel=1)
        dataset = None
    shown = {} if dataset is None else shown_columns(dataset, args.show)
    read, rows = ([], None) if dataset is None else ([dataset.path], dataset.rows)
    with cluster_flags.executor(args, read, rows=rows) as executor:
        evaluation = read_truth(args, fitted, record, dataset, executor)
        scores = evaluation.scores() if evaluation.has_truth else None
        colours = [class_.colour for class_ in record.legend(fitted.summary["classes"])]
        write_report(fitted, dataset, target, executor, shown, scores, colours)
    print(target)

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
    keep_abbreviation,
    read_truth,
)
from ecb_dask.errors import InputError, InputWarning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the folder of a finished `ecb fit`")
    parser.add_argument("--out", metavar="FILE", help="new, or an earlier report (RUN/report.html)")
    add_show_argument(parser)
    add_truth_arguments(parser, "a filled-in audit, or other true labels, whose findings then lead the page")
    cluster_flags.add_arguments(parser)
    keep_abbreviation(parser, "--s", "scheduler")


def run(args: argparse.Namespace) -> None:
    from ecb_dask.io.locations import locate, require
    from ecb_dask.workflow.identifiers import shown_columns
    from ecb_dask.workflow.run import Run

    require("matplotlib")
    from ecb_dask.report import check_target, write_report

    check_truth_arguments(args)
    fitted = Run(args.folder)
    target = locate(args.out or f"{fitted.path}/report.html")
    check_target(target)
    try:
        dataset = fitted.dataset()
    except InputError as error:
        if args.truth or args.show:
            raise
        warnings.warn(f"the report will have no map: {error}", InputWarning, stacklevel=1)
        dataset = None
    shown, scores = {} if dataset is None else shown_columns(dataset, args.show), None
    read, rows = ([], None) if dataset is None else ([dataset.path], dataset.rows)
    with cluster_flags.executor(args, read, rows=rows) as executor:
        if args.truth and dataset is not None:
            scores = read_truth(args, fitted, dataset, executor).scores()
        write_report(fitted, dataset, target, executor, shown, scores)
    print(target)

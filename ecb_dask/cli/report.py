"""Write one page that says what a run found, and how far to trust it.

The page needs no network and no other file, so it can be mailed.
"""

import argparse
import warnings

from ecb_dask.cli import cluster_flags
from ecb_dask.errors import InputError, InputWarning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the folder of a finished `ecb fit`")
    parser.add_argument("--out", metavar="FILE", help="new, or an earlier report (RUN/report.html)")
    cluster_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.io.locations import locate, require
    from ecb_dask.workflow.run import Run

    require("matplotlib", "plots")
    from ecb_dask.report import check_target, write_report

    fitted = Run(args.folder)
    target = locate(args.out or f"{fitted.path}/report.html")
    check_target(target)
    try:
        dataset = fitted.dataset()
    except InputError as error:
        warnings.warn(f"the report will have no map: {error}", InputWarning, stacklevel=1)
        dataset = None
    with cluster_flags.executor(args, [] if dataset is None else [dataset.path]) as executor:
        write_report(fitted, dataset, target, executor)
    print(target)

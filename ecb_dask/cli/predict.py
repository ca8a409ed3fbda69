"""Label new data with a run's model."""

import argparse

from ecb_dask.cli import cluster_flags, data_flags
from ecb_dask.cli.review_flags import open_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the --out of a finished `ecb fit` or `ecb predict`")
    parser.add_argument("data", metavar="DATA", help="a path or URL, with the fitted data's features")
    parser.add_argument(
        "--out",
        required=True,
        help="a folder that report, suggest, evaluate and export take; or a .csv, .parquet, .h5ad or .tif",
    )
    parser.add_argument("--batch", metavar="COLUMN", help="each row's batch (the column that was fitted)")
    data_flags.add_weak_argument(parser, "what the fitted sources say of these rows (those that are columns)")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    data_flags.add_data_arguments(parser)
    cluster_flags.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    with cluster_flags.head_start(args):
        _predict(args)


def _predict(args: argparse.Namespace) -> None:
    from ecb_dask.cli.prediction_text import prediction_text
    from ecb_dask.estimators.progress import live_progress
    from ecb_dask.io.locations import locate
    from ecb_dask.workflow.predict import Output

    output = Output(*open_run(args.folder, args), data_flags.input_flags(args), locate(args.out))
    with (
        output.claim(),
        cluster_flags.executor(args, [output.dataset.path], output.folder, output.dataset.rows) as executor,
        live_progress(not args.quiet, executor.client) as progress,
    ):
        summary = output.write(executor, progress)
    print(prediction_text(summary, args.out))

"""The flags of the subcommands that put a result before a person."""

import argparse
from typing import TYPE_CHECKING, Any

from ecb_dask.cli import cluster_flags, data_flags
from ecb_dask.cli.streams import say
from ecb_dask.errors import InputError

if TYPE_CHECKING:
    from ecb_dask.blocks import Executor
    from ecb_dask.io.data.readers import Dataset
    from ecb_dask.workflow.evaluate import Evaluation
    from ecb_dask.workflow.record.record import Record
    from ecb_dask.workflow.run import Run


def add_show_argument(parser: argparse.ArgumentParser) -> None:
    about = "columns of the data, such as its text, to put beside each row"
    parser.add_argument("--show", nargs="+", action="extend", default=[], metavar="COLUMN", help=about)


def add_truth_arguments(parser: argparse.ArgumentParser, about: str) -> None:
    parser.add_argument("--truth", metavar="LABELS", help=about)
    data_flags.add_label_column_argument(parser)
    data_flags.add_unlabelled_argument(parser)
    data_flags.add_encoding_argument(parser)


def check_truth_arguments(args: argparse.Namespace) -> None:
    if not args.truth and (args.label_column or args.unlabelled or args.encoding):
        raise InputError("--label-column, --unlabelled and --encoding say how to read --truth; drop them")


def open_run(path: str, args: argparse.Namespace) -> tuple["Run", "Record"]:
    """Return a run and its record, after fitting any newer labels with the cluster flags in `args`."""
    from ecb_dask.io.locations import locate
    from ecb_dask.workflow.update import current_run

    def executor_for(dataset: "Dataset") -> Any:
        return cluster_flags.executor(args, [dataset.path], locate(path), dataset.rows)

    return current_run(path, executor_for, say)


def read_truth(
    args: argparse.Namespace, run: "Run", record: "Record", dataset: "Dataset | None", executor: "Executor"
) -> "Evaluation":
    """Return the evaluation of a run against --truth, or else against its own audit."""
    from ecb_dask.workflow.evaluate import Evaluation

    how = args.unlabelled, args.encoding, args.label_column
    return Evaluation(run, dataset, args.truth, executor, *how, record=record)

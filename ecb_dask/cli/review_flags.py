"""The flags of the subcommands that put a result before a person."""

import argparse
from typing import TYPE_CHECKING, Any

from ecb_dask.cli import data_flags
from ecb_dask.errors import InputError

if TYPE_CHECKING:
    from ecb_dask.blocks import Executor
    from ecb_dask.io.data.readers import Dataset
    from ecb_dask.workflow.evaluate import Evaluation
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


def read_truth(
    args: argparse.Namespace, run: "Run", dataset: "Dataset", executor: "Executor"
) -> "Evaluation":
    from ecb_dask.workflow.evaluate import Evaluation

    return Evaluation(run, dataset, args.truth, executor, args.unlabelled, args.encoding, args.label_column)


def keep_abbreviation(parser: argparse.ArgumentParser, short: str, dest: str, kind: Any = str) -> None:
    """For one that a later flag has made ambiguous."""
    parser.add_argument(short, dest=dest, type=kind, default=argparse.SUPPRESS, help=argparse.SUPPRESS)

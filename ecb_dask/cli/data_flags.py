"""The flags that say how to read the data and the labels."""

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ecb_dask.workflow.job import InputFlags


def input_flags(args: argparse.Namespace, **more: Any) -> "InputFlags":
    """Collect the flags that the command line gave, of those that say what to fit and how."""
    from ecb_dask.workflow.job import InputFlags

    given = {flag.name: getattr(args, flag.name, None) for flag in fields(InputFlags)}
    return InputFlags(**{name: value for name, value in given.items() if value is not None}, **more)


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--features",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="what to use inside DATA: columns, bands or an array",
    )
    parser.add_argument("--id", metavar="COLUMN", help="the column of DATA that names its rows")
    add_encoding_argument(parser)


def add_embed_arguments(parser: argparse.ArgumentParser) -> None:
    about = "embed this column's texts, or the pictures at its paths; for a folder of pictures, `path`"
    parser.add_argument("--embed", metavar="COLUMN", help=about)
    about = (
        "a model on the Hugging Face hub, or a folder (all-MiniLM-L6-v2 for texts, dinov2-small for pictures)"
    )
    parser.add_argument("--embed-model", metavar="NAME", help=about)


def add_hint_arguments(parser: argparse.ArgumentParser) -> None:
    about = "imperfect labels, each in any form of --labels, as FILE:COLUMN, or as a pattern of columns"
    add_weak_argument(parser, about)
    about = "the classes' names, one a line, each perhaps with `: a description`"
    parser.add_argument("--classes", metavar="FILE", help=about)


def add_weak_argument(parser: argparse.ArgumentParser, about: str) -> None:
    parser.add_argument("--weak", nargs="+", action="extend", metavar="SOURCE", help=about)


def add_encoding_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="of text files that are not UTF-8, such as cp1252")


def add_batch_argument(parser: argparse.ArgumentParser) -> None:
    about = "each row's donor, site or day, to link rows across them"
    parser.add_argument("--batch", metavar="COLUMN", help=about)


def add_label_column_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--label-column", metavar="NAME", help="the column of a table or layer that holds the labels (label)"
    )


def add_unlabelled_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unlabelled",
        action="append",
        metavar="VALUE",
        help="a label that means no label, in place of -1; repeatable",
    )

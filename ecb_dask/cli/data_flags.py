"""The flags that say how to read the data and the labels."""

import argparse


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

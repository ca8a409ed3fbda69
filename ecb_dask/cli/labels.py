"""List a run's labels, its classes or their history, or rename, merge and recolour classes."""

import argparse
import sys

from ecb_dask.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", help="the --out of `ecb fit` or `ecb label`")
    shown = parser.add_mutually_exclusive_group().add_argument
    shown("--classes", action="store_true", help="list the classes, with their keys and colours")
    shown("--history", action="store_true", help="list every label that was given, changed or taken back")
    add("--out", metavar="FILE", help="a new .csv (standard output)")
    pairs = {"nargs": 2, "action": "append", "default": []}
    add("--rename", metavar=("OLD", "NEW"), help="rename a class, or merge it into another", **pairs)  # type: ignore[arg-type]
    add("--colour", metavar=("CLASS", "#RRGGBB"), help="give a class another colour", **pairs)  # type: ignore[arg-type]


def run(args: argparse.Namespace) -> None:
    from ecb_dask.io.locations import exists, is_url, locate
    from ecb_dask.workflow import files
    from ecb_dask.workflow.folder import RunFolder
    from ecb_dask.workflow.job import present_record
    from ecb_dask.workflow.record import history, table
    from ecb_dask.workflow.run import Run
    from ecb_dask.workflow.suggest import as_csv

    if args.out and (exists(locate(args.out)) or not args.out.lower().endswith(".csv")):
        raise InputError(f"--out {args.out} must be a new file that ends in .csv")
    folder, changes = RunFolder(locate(args.folder)), args.rename or args.colour
    record = present_record(folder)
    if args.rename and is_url(folder.url):
        raise InputError(
            "a run in an object store cannot be fitted again; copy it to a disk to rename a class"
        )
    if changes and record.unsaved and record.data["fingerprint"] is None:
        Run(folder.url).dataset()  # An earlier release's labels cannot be saved without their rows.
    if changes:
        with folder.claim(None):
            for old, new in args.rename:
                record.rename(old, new)
            for name, colour in args.colour:
                record.recolour(name, colour)
            table.save(record)
    if args.history:
        listed = history.history_table(record)
    else:
        listed = (history.class_table if args.classes or changes else history.label_table)(record)
    if args.out:
        files.write(locate(args.out), as_csv(listed, for_spreadsheet=True).encode("utf-8-sig"))
    else:
        sys.stdout.write(as_csv(listed, for_spreadsheet=False))

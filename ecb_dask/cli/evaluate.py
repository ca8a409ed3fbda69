"""Print a run's error: its own estimate, or the error against true labels."""

import argparse
import json

from ecb_dask.cli import data_flags
from ecb_dask.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the folder of a finished `ecb fit`")
    parser.add_argument(
        "--truth", metavar="LABELS", help="true labels for some or all rows, in any form of --labels"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with errors as fractions")
    data_flags.add_unlabelled_argument(parser)
    data_flags.add_encoding_argument(parser)


def run(args: argparse.Namespace) -> None:
    from ecb_dask.cli.text import evaluation_text
    from ecb_dask.workflow.evaluate import evaluate
    from ecb_dask.workflow.run import Run
    from ecb_dask.workflow.summary import ESTIMATES

    fitted = Run(args.folder)
    scores = {name: fitted.summary[name] for name in ESTIMATES}
    if args.truth:
        scores = evaluate(fitted, args.truth, args.unlabelled, args.encoding) | scores
    elif scores["estimated_error"] is None:
        raise InputError(f"this {fitted.summary['method']} run has no estimate of its error; give --truth")
    print(json.dumps(scores, indent=2) if args.json else evaluation_text(scores))

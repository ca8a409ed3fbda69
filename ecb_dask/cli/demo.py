"""Label 1,797 handwritten digits from 50 labels, on two workers. Needs no network."""

import argparse
import shlex
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from ecb_dask.cli import fit
from ecb_dask.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="FOLDER", help="keep the inputs and the run in this new folder")
    parser.add_argument(
        "--seed", type=fit.seed, default=0, metavar="N", help="draws the labels, and fixes the fit (0)"
    )


def run(args: argparse.Namespace) -> None:
    from ecb_dask.cluster.prefork import preforked_workers

    with preforked_workers():  # The workers' imports then run beside this process's own.
        _demo(args)


def _demo(args: argparse.Namespace) -> None:
    from ecb_dask.blocks import Executor
    from ecb_dask.cli.text import block
    from ecb_dask.workflow import files
    from ecb_dask.workflow.demo import DATA, LABELS, TRUTH, write_digits
    from ecb_dask.workflow.evaluate import Evaluation
    from ecb_dask.workflow.run import Run

    if args.out and files.names_in(args.out):
        raise InputError(f"{args.out} is not empty; choose a new --out")
    with nullcontext(args.out) if args.out else TemporaryDirectory(prefix="ecb-demo-") as name:
        folder = Path(name)
        supervised = write_digits(folder, args.seed)
        words = [f"{folder / DATA}", "--labels", f"{folder / LABELS}", "--out", f"{folder / 'run'}"]
        words += ["--seed", str(args.seed), "--workers", "2"]
        print("$ ecb fit", shlex.join(words), flush=True)
        parser = argparse.ArgumentParser()
        fit.add_arguments(parser)
        fit.run(parser.parse_args(words))
        fitted = Run(folder / "run")
        scores = Evaluation(fitted, fitted.dataset(), str(folder / TRUTH), Executor()).scores()
    lines = [("ECB", f"{scores['error']:.1%}"), ("SVM on the labels alone", f"{supervised:.1%}")]
    print(block(f"True error on the {scores['n_scored']:,} rows whose labels were hidden", lines))
    if not args.out:
        print("To keep the files and try the other commands on them: ecb demo --out FOLDER")

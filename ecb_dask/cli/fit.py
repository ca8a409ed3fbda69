"""Label every row of DATA from a few labels.

If it is stopped or killed, the same command resumes it.
A fit into an earlier run keeps its labels, and any flag that is not given again. An empty value drops a flag,
as in --batch ''.
"""

import argparse
from typing import TYPE_CHECKING

from ecb_dask.cli import cluster_flags, data_flags
from ecb_dask.cli.config import apply_config, setting
from ecb_dask.errors import InputError

if TYPE_CHECKING:
    from ecb_dask.workflow.job import Job

METHODS = ("ecb", "clusterreg", "cboost", "consistency", "harmonic", "lds")
FRESH = "start the folder anew, without its earlier flags and labels; the labels are kept aside in it"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # No flag has a default here, so that --config can tell which were given.
    add = parser.add_argument
    add("data", nargs="?", metavar="DATA", help="a path or URL")
    add(
        "--labels",
        nargs="+",
        action="extend",
        help="an array as long as DATA, a name inside it, or a table `row,label` or `id,label`;"
        " later ones correct earlier ones",
    )
    data_flags.add_hint_arguments(parser)
    data_flags.add_embed_arguments(parser)
    data_flags.add_label_column_argument(parser)
    data_flags.add_batch_argument(parser)
    add("--out", metavar="RUN", help="the run folder: new, or an earlier run's")
    add("--fresh", action="store_true", default=None, help=FRESH)
    add("--method", choices=METHODS, help="the estimator (ecb)")
    add("--seed", type=seed, metavar="N", help="fixes the result (0)")
    add(
        "--set",
        type=setting,
        action="append",
        metavar="NAME=VALUE",
        help="a parameter of the method; repeatable",
    )
    add("--config", metavar="FILE", help="YAML whose keys are these flags' names; flags override it")
    add("--dry-run", action="store_true", default=None, help="print what the run needs, and write nothing")
    add("--quiet", action="store_true", default=None, help="show no progress")
    data_flags.add_data_arguments(parser)
    data_flags.add_unlabelled_argument(parser)
    cluster_flags.add_arguments(parser)
    parser.set_defaults(parser=parser)


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError(f"give a number from 0 to {2**32 - 1}, not {text}")
    return int(text)


def run(args: argparse.Namespace) -> None:
    if args.config:
        apply_config(args, args.parser)
    needed = {
        "DATA": args.data,
        "--labels": args.labels or args.weak or args.classes or args.out,  # a run may have labels
        "--out": args.out or args.dry_run,
    }
    if absent := [name for name, value in needed.items() if not value]:
        args.parser.error(f"give {' and '.join(absent)}")
    if args.dry_run:
        _dry_run(args)
    else:
        with cluster_flags.head_start(args):
            _fit(args)


def _open_job(args: argparse.Namespace, scratch: str | None = None) -> "Job":
    from ecb_dask.io.locations import locate
    from ecb_dask.workflow.folder import RunFolder
    from ecb_dask.workflow.job import open_job

    flags = data_flags.input_flags(args, settings=dict(args.set or ()))
    return open_job(flags, args.out and RunFolder(locate(args.out)), bool(args.fresh), scratch)


def _dry_run(args: argparse.Namespace) -> None:
    from ecb_dask.blocks import Executor
    from ecb_dask.cli.text import needs_text
    from ecb_dask.estimators.input_checks import check_labelled_rows
    from ecb_dask.io.locations import locate
    from ecb_dask.workflow.folder import RunFolder
    from ecb_dask.workflow.sizing import estimate_needs

    if args.embed or (job := _open_job(args)).dataset.embed:
        raise InputError("--dry-run cannot size data that has yet to be embedded; drop one of the two flags")
    if args.out:
        RunFolder(locate(args.out)).check(job.key)
    check_labelled_rows(job.dataset.rows, job.labels, job.estimator.missing, Executor())
    print(needs_text(job, estimate_needs(job)))


def _fit(args: argparse.Namespace) -> None:
    from ecb_dask.cli.text import summary_text
    from ecb_dask.estimators.progress import live_progress
    from ecb_dask.io.locations import locate
    from ecb_dask.workflow.fit import fit
    from ecb_dask.workflow.folder import RunFolder
    from ecb_dask.workflow.record.untaken import taking_labels

    folder = RunFolder(locate(args.out))
    job = _open_job(args, folder.scratch)
    assert job.record is not None
    with (
        folder.claim(job.key),
        taking_labels(job.record, args.labels or (), job.dataset),
        cluster_flags.executor(args, [job.dataset.path], folder.url, job.dataset.rows) as executor,
        live_progress(not args.quiet, executor.client) as progress,
    ):
        summary = fit(job, folder, executor, progress)
    print(summary_text(summary, args.out, job.kept_flags))
